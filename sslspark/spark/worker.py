"""Spark's Python daemon for a local run, which gets workers going sooner.

Workers are forked from it, so they find NumPy, SciPy and Arrow imported. Spark's zipped copies of
PySpark leave the path: they have no bytecode, and every task would read their indexes again.
"""

import sys
from importlib import import_module

if __name__ == "__main__":
    sys.path[:] = [path for path in sys.path if not path.endswith((".zip", ".jar"))]
    for archive in [path for path in sys.path_importer_cache if path.endswith((".zip", ".jar"))]:
        del sys.path_importer_cache[archive]
    for name in ("pandas", "pyarrow.compute", "sslspark.spark.tasks", "sslspark.model.writing"):
        import_module(name)
    import_module("pyspark.daemon").manager()
