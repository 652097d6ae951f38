"""A graph of rows, from their features or from the user's own edges."""

import logging
from typing import TYPE_CHECKING, Any

from sslspark.api import jobs
from sslspark.api.runtimes import as_list, is_graphframe, runtime_for
from sslspark.api.stored import Stored, destination
from sslspark.encoder.rows import open_rows
from sslspark.errors import InputError
from sslspark.graph import build
from sslspark.inputs import objects
from sslspark.inputs.columns import find
from sslspark.inputs.edges import EdgeTable, open_edges
from sslspark.inputs.folders import StoredGraph
from sslspark.inputs.indexes import RowIndex
from sslspark.inputs.opening import Opener, open_written
from sslspark.settings import ID, LABEL, EdgeSettings, FeatureSettings, GraphSettings, Options
from sslspark.store.format import EDGES, GraphManifest
from sslspark.store.location import PathLike
from sslspark.store.reading import consistent

if TYPE_CHECKING:
    from graphframes import GraphFrame

log = logging.getLogger(__name__)


class Graph(Stored):
    """Weighted, undirected edges between rows, kept as Parquet.

    Its tables are Arrow tables, or on Spark DataFrames.

    >>> with sslspark.knn_graph(df) as graph:
    ...     graph.edges.column_names
    ['src', 'dst', 'weight']
    """

    KIND = GraphManifest

    @classmethod
    def from_edges(
        cls,
        edges: Any,
        *,
        vertices: Any = None,
        encoding: str | None = None,
        spark: Any = None,
        memory: int | str | None = None,
        **columns: str | None,
    ) -> "Graph":
        """A graph of the user's own: a file, a table, an array, or a SciPy sparse matrix.

        A pair that is listed twice, in either direction, is one edge with the mean weight.
        Self-loops are dropped. `vertices`, with an `id` column, adds rows that have no edges,
        and columns to carry through. `columns` are `src_col`, `dst_col` and `weight_col`.

        >>> len(sslspark.Graph.from_edges(np.array([[0, 1], [1, 2]])).edges)
        4
        """
        settings = Options.of(columns, EdgeSettings).settings(EdgeSettings)
        runtime = runtime_for(edges, vertices, spark=spark, memory=memory)
        with destination(runtime, None, GraphManifest, overwrite=False) as out:
            opener = Opener(runtime, out.scratch / "input", encoding)
            table = open_edges(opener, edges, vertices, settings)
            build.from_edges(runtime.within(out.scratch), table, ID, out.staged)
            out.publish()
            return cls(runtime, out.out, *out.owned)

    @property
    def _opened(self) -> StoredGraph:
        return StoredGraph(self.runtime, self.open_folder, self.facts)

    @property
    @consistent
    def vertices(self) -> Any:
        """`id`, `degree`, and the input's other columns.

        >>> hubs = graph.vertices.sort_by([("degree", "descending")])
        """
        names = ["id", "degree", *self.facts.columns.values()]
        return self._frame(self._opened.vertices.only(names))

    @property
    @consistent
    def rows(self) -> Any:
        """The input's columns other than the features, under their own names.

        >>> graph.rows.column_names
        ['id', 'label']
        """
        return self._frame(self._opened.vertices.select(self.facts.columns))

    @property
    @consistent
    def edges(self) -> Any:
        """`src`, `dst` and `weight`, in both directions.

        >>> weights = graph.edges["weight"]
        """
        return self._frame(open_written(self.runtime, self.open_folder / EDGES))

    @property
    def recall(self) -> float | None:
        """The share of a sample's true neighbours that were found. None for an edge list.

        >>> graph.recall >= 0.95
        True
        """
        return self.facts.recall

    def to_graphframe(self) -> "GraphFrame":
        """The same vertices and edges, for GraphFrames. The session needs its jar.

        >>> pairs = graph.to_graphframe().find("(a)-[]->(b)")  # doctest: +SKIP
        """
        from sslspark.spark.jars import require_graphframes

        runtime: Any = runtime_for(self, engine="pregel")
        require_graphframes(runtime.spark)
        from graphframes import GraphFrame

        on_spark = Graph(runtime, self.open_folder)
        return GraphFrame(on_spark.vertices, on_spark.edges)


def knn_graph(
    rows: Any,
    out: PathLike | None = None,
    *,
    edges: Any = None,
    label_col: str | None = None,
    unlabeled: Any = None,
    encoding: str | None = None,
    overwrite: bool = False,
    spark: Any = None,
    memory: int | str | None = None,
    **options: Any,
) -> Graph:
    """Link each row to its nearest neighbours. The keywords are those of `sslspark graph`.

    `rows` is a path, a pandas, Polars, Arrow or Spark table, or an array. The search is exact up
    to 20,000 rows. Beyond that it is widened until it finds at least 95% of a sample's true
    neighbours. The work is done now, into `out` or else a temporary folder.

    `edges` are the user's own links among the rows' ids, in any form that `from_edges` takes.

    >>> with sslspark.knn_graph(df, neighbors=5, metric="cosine") as graph:
    ...     graph.recall
    1.0
    """
    objects.check_call(rows, out)
    chosen = Options.of(options, FeatureSettings, GraphSettings, EdgeSettings)
    settings = chosen.settings(GraphSettings)
    rows, edges = rows_and_edges(rows, edges)
    runtime = runtime_for(rows, edges, out, spark=spark, memory=memory)
    with destination(runtime, out, GraphManifest, overwrite, rows, edges) as to:
        to.begin(jobs.identity(runtime, to, [rows, *as_list(edges)], chosen, encoding, label_col))
        opener = Opener(runtime, to.scratch / "input", encoding)
        table = open_rows(opener, rows, chosen, label_col or LABEL)
        if label_col and find(table.others, label_col) is None:
            log.warning("there is no column %r, so propagate will need it in --labels", label_col)
        remembered = {"label_col": label_col, "unlabeled": unlabeled}
        own = open_own_edges(opener, edges, chosen)
        build.from_features(runtime.within(to.scratch), table, settings, remembered, to.staged, own)
        jobs.with_numbered_files(StoredGraph.open(runtime, to.staged), table)
        to.publish()
        return Graph(runtime, to.out, *to.owned, index=RowIndex.of(rows, table))


def rows_and_edges(rows: Any, edges: Any) -> tuple[Any, Any]:
    """A GraphFrame gives its vertices as rows, and its edges."""
    if edges is None and is_graphframe(rows):
        edges = rows
    return (
        rows.vertices if is_graphframe(rows) else rows,
        edges.edges if is_graphframe(edges) else edges,
    )


def open_own_edges(opener: Opener, edges: Any, options: Options) -> EdgeTable | None:
    settings = options.settings(EdgeSettings)
    if edges is not None:
        return open_edges(opener, edges, None, settings)
    if settings != EdgeSettings():
        raise InputError(
            "--src-col, --dst-col and --weight-col name an edge list's columns, but there is "
            "none. Give it with --edges."
        )
    return None
