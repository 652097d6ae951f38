"""Spark's Python daemon for a local run, which gets workers going sooner, and spares them paging.

Workers are forked from it, so they find NumPy, SciPy and Arrow imported. Spark's zipped copies of
PySpark leave the path: they have no bytecode, and every task would read their indexes again.
"""

import ctypes
import sys
from importlib import import_module

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # of glibc's malloc.h
KEPT_BYTES = 2**30


def keep_freed_memory() -> None:
    """Each task would page in its arrays afresh, which takes several times as long as a copy."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)


if __name__ == "__main__":
    keep_freed_memory()
    sys.path[:] = [path for path in sys.path if not path.endswith((".zip", ".jar"))]
    for archive in [path for path in sys.path_importer_cache if path.endswith((".zip", ".jar"))]:
        del sys.path_importer_cache[archive]
    for name in ("pandas", "pyarrow.compute", "sslspark.spark.tasks", "sslspark.model.writing"):
        import_module(name)
    import_module("pyspark.daemon").manager()
