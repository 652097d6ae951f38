"""Build a graph into a folder, from features or from a user's edges."""

from dataclasses import asdict, replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa

from sslspark.encoder import summary
from sslspark.encoder.rows import store_axes
from sslspark.errors import InputError
from sslspark.graph import adjacency, carrying, edge_list, knn, own_edges
from sslspark.graph.carrying import OWN_COLUMNS
from sslspark.graph.scanning import scan_features
from sslspark.inputs.edges import EdgeTable
from sslspark.inputs.features import FeatureTable
from sslspark.progress import Stopwatch
from sslspark.runtime.base import Messages, Rows, Runtime
from sslspark.runtime.tables import Table
from sslspark.settings import GraphSettings
from sslspark.store import manifests
from sslspark.store.format import (
    EDGES,
    FINGERPRINT,
    VERTEX,
    VERTICES,
    Adjacency,
    GraphManifest,
    Landmarks,
    Layout,
    NeighbourGraph,
    Points,
    Scale,
)
from sslspark.store.location import Location


def from_features(
    runtime: Runtime,
    rows: FeatureTable,
    settings: GraphSettings,
    remembered: dict[str, Any],
    folder: Location,
    edges: EdgeTable | None = None,
) -> None:
    """`remembered` are options that the graph keeps for later commands."""
    watch = Stopwatch()
    with watch.stage("read", "reading features"):
        scanned, (rows, stats, long_texts) = scan_features(runtime, rows, settings.metric)
    with watch.stage("neighbours", f"linking {stats.valid:,} rows to their neighbours"):
        linking = settings if rows.encoding.is_numbers else replace(settings, scale="none")
        work = partial(knn.build, stats, linking)
        size = knn.working_bytes(stats, settings.neighbors)
        built, linked = runtime.run(work, scanned, "graph", size, knn.Linked)
        del scanned
    layout, joined = linked.layout, None
    if edges:
        with watch.stage("link", f"linking {edges.table.rows:,} edges"):
            id_type = rows.table.type_of(rows.id_col)
            built, (layout, joined) = own_edges.join(runtime, edges, id_type, built, layout, stats)
    with watch.stage("write_graph", "writing the graph"):
        carried, columns = carrying.of_features(rows)
        write_tables(runtime, built, layout, carried, folder)
        kinds = (NeighbourGraph,) if edges else ()
        runtime.store(built, folder, Adjacency, Points, Landmarks, Scale, *kinds)
        runtime.keep(built, folder, Adjacency, Points)
        store_axes(rows, folder)
    manifest = GraphManifest(
        runtime=runtime.NAME,
        settings=asdict(rows.settings) | asdict(settings) | remembered | {"id_col": rows.id_col},
        rows=stats.rows,
        numbered=rows.numbered,
        seconds=watch.seconds,
        source="features",
        columns=columns,
        layout=layout,
        copies=stats.valid - layout.vertices,
        feature_cols=rows.feature_cols,
        dimensions=stats.dimensions,
        inputs=summary.lines(rows.encoding, stats.rows, long_texts)
        + (edges.readings if edges else []),
        encoding=rows.encoding,
        scaling=linked.scaling,
        recall=linked.recall,
        slack=linked.slack,
        waves=linked.waves,
        own_edges=joined,
    )
    manifests.seal(manifest, folder)


def from_edges(runtime: Runtime, edges: EdgeTable, id_col: str, folder: Location) -> None:
    """`id_col` is what the output will call the vertices' ids."""
    watch, vertices = Stopwatch(), edges.vertices
    count = edges.table.rows + (vertices.rows if vertices else 0)
    shards = ceil(count * edge_list.SHARD_BYTES_PER_EDGE / runtime.partition_bytes)
    with watch.stage("read", "reading edges"):
        scanned = runtime.scan(partial(edge_list.scan_edges, shards, edges.id_type), edges.table)
        if vertices:
            ids = vertices.select({"id": "id"})
            scanned += runtime.scan(partial(edge_list.scan_vertices, shards), ids)
        scanned, reports = runtime.save(scanned, "scan")
        edge_list.refuse_faults(reports)
    with watch.stage("link", f"linking {edges.table.rows:,} edges"):
        work, size = partial(edge_list.build, shards), count * edge_list.BYTES_PER_EDGE
        built, linked = runtime.run(work, scanned, "graph", size, edge_list.Linked)
        del scanned
    with watch.stage("write_graph", "writing the graph"):
        columns, carried = {id_col: "id"}, edges.id_type
        if vertices:
            _check_vertices(vertices, edge_list.digest_of(reports), linked)
            carried, columns = carrying.of_table(vertices, "id", vertices.names, [])
        write_tables(runtime, built, linked.layout, carried, folder)
        runtime.store(built, folder, Adjacency)
        runtime.keep(built, folder, Adjacency)
    manifest = GraphManifest(
        runtime=runtime.NAME,
        settings={"id_col": id_col} | asdict(edges.settings),
        rows=linked.layout.vertices,
        inputs=edges.readings,
        seconds=watch.seconds,
        source="edges",
        columns=columns,
        layout=linked.layout,
    )
    manifests.seal(manifest, folder)


def _check_vertices(vertices: Table, digest: int, linked: edge_list.Linked) -> None:
    if (vertices.rows, digest) != (linked.layout.vertices, linked.digest):
        raise InputError(
            f"`vertices` must have each end of an edge, and each id once, but it has "
            f"{vertices.rows:,} rows for {linked.layout.vertices:,} ids. Mend it, or leave it out."
        )


def write_tables(
    runtime: Runtime,
    built: Messages,
    layout: Layout,
    carried: Table | pa.DataType,
    folder: Location,
) -> None:
    """`carried` has the columns to keep beside each `id`. With none, it is the type of the ids."""
    starts = np.array(layout.starts)
    ids = carried.type_of("id") if isinstance(carried, Table) else carried
    schema = pa.schema({"src": ids, "dst": ids, "weight": pa.float64()})
    work = partial(adjacency.edge_rows, starts)
    runtime.write(Rows(work, layout.shards, built, schema), folder / EDGES)

    schema = pa.schema(zip(OWN_COLUMNS, (ids, pa.float64(), pa.int32(), pa.int64()), strict=True))
    work = partial(adjacency.vertex_rows, starts)
    vertices = Rows(work, layout.shards, built, schema)
    if isinstance(carried, Table):
        others = [name for name in carried.names if name != "id"]
        runtime.attach(
            vertices, carried, ["id", "degree", *others, VERTEX, FINGERPRINT], folder / VERTICES
        )
    else:
        runtime.write(vertices, folder / VERTICES)
