"""Load the library quickly. Imports are most of a small job, and a tenth of a large one."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def loading() -> Iterator[None]:
    """What imports make is never garbage, so the collector need not search it, now or at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class _NoPandas:
    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def put_off_pandas() -> None:
    """Arrow imports it once, at its first array, only to see whether that came from pandas.

    No file's rows do. If that import fails, Arrow tries again only when asked for `to_pandas`.
    """
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)


def take_up_pandas() -> None:
    """For PySpark, which hands Arrow pandas' own objects."""
    import pyarrow as pa

    pa.table({}).to_pandas()
