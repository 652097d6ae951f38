"""A user's edge list: a file, a table, an array or a sparse matrix."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.errors import InputError
from sslspark.inputs import objects
from sslspark.inputs.columns import require
from sslspark.inputs.edge_columns import edge_columns
from sslspark.inputs.edge_text import read_edge_text
from sslspark.inputs.formats import NUMPY, TEXT, format_of, read_array, read_rows
from sslspark.inputs.ids import check_id
from sslspark.inputs.opening import Opener
from sslspark.inputs.types import EXACT_IN_FLOAT, is_numeric, wider
from sslspark.runtime.base import Batches, Runtime
from sslspark.runtime.messages import Sends, to_driver
from sslspark.runtime.tables import Table
from sslspark.settings import ID, EdgeSettings

COLUMNS = ("src", "dst", "weight")


class EdgeTable(NamedTuple):
    """`table` has `src`, `dst` and perhaps `weight`. `vertices` has `id`, and columns to carry."""

    table: Table
    id_type: pa.DataType
    vertices: Table | None
    settings: EdgeSettings
    readings: list[str]


def open_edges(opener: Opener, edges: Any, vertices: Any, settings: EdgeSettings) -> EdgeTable:
    name = "the edge list"
    readings = []
    named = settings  # until a reader has given the columns their usual names
    if objects.is_path(edges):
        edges = files = opener.files(edges)
        name = files.name
        found = None if files.are_parquet else format_of(files.files, opener.encoding)
        if found == TEXT:
            edges, reading = read_edge_text(files.files, settings, opener.encoding)
            readings, named = [reading], EdgeSettings()
        elif found == NUMPY:
            edges = read_array(files.files)
        elif found:
            edges = read_rows(files.files, opener.encoding)
    if objects.is_sparse(edges):
        vertices = pa.table({ID: np.arange(edges.shape[0])}) if vertices is None else vertices
        edges, named = _of_sparse(edges), EdgeSettings()
    elif isinstance(edges, np.ndarray):
        edges, named = _of_array(edges), EdgeSettings()

    table = opener.table(edges, name)
    roles = zip(COLUMNS, edge_columns(table.names, named, name), strict=True)
    columns = {role: column for role, column in roles if column}
    check_id(table.schema.field(columns["src"]), "--src-col")
    check_id(table.schema.field(columns["dst"]), "--dst-col")
    table = table.select(columns)
    id_type = wider(table.type_of("src"), table.type_of("dst")) or pa.string()
    if vertices is not None:
        vertices = _open_vertices(opener, vertices)
        id_type = vertices.type_of(ID)
    elif all(is_numeric(table.type_of(end)) for end in COLUMNS[:2]):
        _check_ends(opener.runtime, table.select({end: end for end in COLUMNS[:2]}), name)
    return EdgeTable(table, id_type, vertices, settings, readings)


class Extent(NamedTuple):
    """Of some edges' two columns of ends."""

    minus_ones: np.ndarray
    negatives: int
    largest: float


def _scan_extent(batches: Batches) -> Sends[Extent]:
    minus_ones, negatives, largest = np.zeros(2, int), 0, 0.0
    for batch in batches:
        ends = np.stack([end.cast(pa.float64(), safe=False).fill_null(0) for end in batch.columns])
        minus_ones += np.sum(ends == -1, axis=1)
        negatives += int(np.sum(ends < 0))
        largest = max(largest, np.abs(ends).max(initial=0))
    yield to_driver(Extent(minus_ones, negatives, largest))


def _check_ends(runtime: Runtime, ends: Table, source: str) -> None:
    """Refuse a search's padding, and floats that have lost an id's digits."""
    found = runtime.collect(runtime.scan(_scan_extent, ends)).all(Extent)
    fewer, more = sorted(sum((each.minus_ones for each in found), np.zeros(2, int)))
    negatives = sum(each.negatives for each in found)
    # Padding is several −1 at one end of the edges, and no other negative id.
    is_padding = fewer == 0 and more > 1 and more == negatives
    if is_padding:
        raise InputError(
            f"every edge needs two ends, but {more:,} in {source} go to -1, as a search pads a "
            "table of neighbours. Drop those rows. If -1 is a vertex, turn one of its edges round."
        )
    are_floats = any(map(pa.types.is_floating, ends.schema.types))
    if are_floats and max(each.largest for each in found) >= EXACT_IN_FLOAT:
        raise InputError(
            f"ids must keep every digit, but {source} has floats for ids of over 15 digits. "
            "Save both ends as integers or as text."
        )


def _open_vertices(opener: Opener, vertices: Any) -> Table:
    name = "`vertices`"
    if objects.is_path(vertices):
        vertices = opener.files(vertices)
    table = opener.table(vertices, name, [ID])
    id_col = require(table.names, [ID], "a column of that name", name)
    check_id(table.schema.field(id_col), "a column of that name")
    return table.select({ID if own == id_col else own: own for own in table.names})


def _of_sparse(W: Any) -> pa.Table:
    if W.ndim != 2 or W.shape[0] != W.shape[1]:
        raise InputError(
            f"a sparse matrix must be square to be a graph, but its shape is {W.shape}. "
            "If it holds features, give it to knn_graph."
        )
    entries = W.tocsr().tocoo()  # which sums an entry that is stored twice
    ends = entries.row.astype(np.int64), entries.col.astype(np.int64)
    return pa.table([*ends, entries.data], COLUMNS)


def _of_array(edges: np.ndarray) -> pa.Table:
    if edges.ndim == 2 and edges.shape[0] == 2 and edges.shape[1] > 3:
        edges = edges.T  # PyTorch Geometric's edge_index
    if edges.ndim != 2 or edges.shape[1] not in (2, 3):
        raise InputError(
            f"an array of edges needs a row of src, dst and perhaps weight for each, but its shape "
            f"is {edges.shape}. For a matrix of weights, give scipy.sparse.csr_array(W)."
        )
    columns = list(edges.T)
    if edges.dtype.kind == "f" and (edges[:, :2] % 1 == 0).all():  # floats only for the weights
        columns[:2] = edges.T[:2].astype(np.int64)
    arrays = [objects.as_column(column, "the edges") for column in columns]
    return pa.table(arrays, COLUMNS[: len(arrays)])
