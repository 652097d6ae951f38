"""A run's table as one file: Parquet as it is, or CSV that a spreadsheet opens without harm."""

import codecs
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from sslspark.annotations.tags import NEEDS_A_LIST, NO_TAG, written
from sslspark.errors import InputError
from sslspark.inputs.cells import COMMENT, FORMULA, RETYPED, guarded, mask, written_ids
from sslspark.inputs.types import is_numeric
from sslspark.review.sheet_files import ids_as_text

ROWS_AT_ONCE = 2**16
FORMATS = (".csv", ".parquet")


def check_path(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"a table's name must end in .csv or .parquet, but it is {path.name!r}.")
    if path.exists():
        raise InputError(f"{path} must be a new file, but it exists. Choose another name.")


def write(rows: pa.Table, id_col: str, path: Path) -> None:
    """CSV leaves out what no cell can hold: scores, vectors, structs and bytes."""
    if path.suffix.lower() == ".parquet":
        return pq.write_table(rows, path)
    kept = [each.name for each in rows.schema if each.name == id_col or _fits_a_cell(each.type)]
    header = guarded(pa.array(kept)).to_pylist()
    with path.open("wb") as file:
        file.write(codecs.BOM_UTF8)  # without which Excel does not read UTF-8
        for number, batch in enumerate(rows.select(kept).to_batches(ROWS_AT_ONCE)):
            cells = [(_ids if name == id_col else _cells)(batch[name]) for name in kept]
            options = pyarrow.csv.WriteOptions(include_header=not number)
            pyarrow.csv.write_csv(pa.table(cells, header), file, options)


def _fits_a_cell(kind: pa.DataType) -> bool:
    if pa.types.is_list(kind):  # of tags
        return pa.types.is_string(kind.value_type) or pa.types.is_integer(kind.value_type)
    is_opaque = pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType)
    return not is_opaque and "binary" not in str(kind)


def _ids(ids: pa.Array) -> pa.Array:
    patterns = (RETYPED, COMMENT) if is_numeric(ids.type) else (RETYPED, COMMENT, FORMULA)
    return written_ids(ids_as_text(ids), "|".join(patterns))


def _cells(values: pa.Array) -> pa.Array:
    if is_numeric(values.type):
        return values
    if pa.types.is_list(values.type):
        values = _tags(values.cast(pa.list_(pa.string())))
    return guarded(values.cast(pa.string()), f"{FORMULA}|{RETYPED}")


def _tags(lists: pa.Array) -> pa.Array:
    """As `written` has them. It is called only once for each distinct cell that is a list."""
    joined = pc.binary_join(lists, "; ")
    joined = pc.if_else(pc.equal(joined, ""), NO_TAG, joined)  # a blank would mean no answer
    is_odd = pc.match_substring_regex(lists.flatten(), NEEDS_A_LIST).fill_null(False)
    rows = np.repeat(np.arange(len(lists)), lists.value_lengths().fill_null(0))[mask(is_odd)]
    is_list = np.isin(np.arange(len(lists)), rows)
    coded = pc.binary_join(lists.filter(is_list), "\0").dictionary_encode()
    cells = [written(key.split("\0")) for key in coded.dictionary.to_pylist()]
    return pc.replace_with_mask(joined, is_list, pa.array(cells, pa.string()).take(coded.indices))
