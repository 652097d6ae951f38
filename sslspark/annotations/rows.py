"""The rows that labels are matched to: an input's, or a stored graph's."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.encoder.encoder import Encoder
from sslspark.encoder.rows import allowing_gaps, encoder_of
from sslspark.graph.points import Invalid, Scanned, scan_points
from sslspark.inputs.features import FeatureTable
from sslspark.inputs.folders import StoredGraph
from sslspark.inputs.indexes import RowIndex
from sslspark.maths.arrays import Vector
from sslspark.runtime.base import Batches, Messages, Runtime
from sslspark.runtime.messages import Sends, send
from sslspark.runtime.tables import Table
from sslspark.store.format import FINGERPRINT

INVALID = -1  # the fingerprint of every row whose features cannot be used


class Fingerprints(NamedTuple):
    id: pa.Array
    fingerprint: Vector


class Identity(NamedTuple):
    """`table` has `id`, and then FINGERPRINT or else the features, which may have an encoder."""

    table: Table
    encoder: Encoder | None = None

    @classmethod
    def of_input(cls, rows: FeatureTable) -> "Identity":
        return cls(rows.points, encoder_of(allowing_gaps(rows)))

    def scan(self, runtime: Runtime) -> Messages:
        return runtime.scan(partial(scan_fingerprints, self.encoder), self.table)


class TargetRows(NamedTuple):
    """`table` has the user's columns."""

    table: Table
    id_col: str
    identity: Identity | None
    numbered: bool = False
    in_order: bool = False  # a read gives them in the order that the user did
    pandas_index: RowIndex | None = None
    are_vertices: bool = False  # of an edge list, where a labelled id with no edges is a row too
    graph_uid: str | None = None
    unlisted: Sequence[str] = ()  # the user's columns that `table` lacks, such as features
    has_text: bool = False  # among the features

    @classmethod
    def of_input(
        cls, rows: FeatureTable, runtime: str, index: RowIndex | None = None
    ) -> "TargetRows":
        table = rows.table.only(rows.others)
        identity = Identity.of_input(rows)
        own = cls(table, rows.id_col, identity, rows.numbered, runtime == "embedded", index)
        return own._replace(unlisted=rows.unlisted, has_text=bool(rows.encoding.text_cols))

    @classmethod
    def of_graph(cls, graph: StoredGraph, index: RowIndex | None = None) -> "TargetRows":
        stored = graph.manifest
        identity = None
        if graph.has_fingerprints:
            identity = Identity(graph.vertices.only(["id", FINGERPRINT]))
        return cls(
            table=graph.vertices.select(stored.columns),
            id_col=graph.id_col,
            identity=identity,
            numbered=stored.numbered,
            in_order=graph.has_features and stored.runtime == graph.runtime.NAME == "embedded",
            pandas_index=index,
            are_vertices=not graph.has_features,
            graph_uid=stored.uid,
            unlisted=[name for name in stored.feature_cols if name not in stored.columns],
            has_text=bool(stored.encoding.text_cols),
        )

    @property
    def columns(self) -> list[str]:
        """All that a file of labels may share with the rows. pandas' index is last."""
        index = self.pandas_index.entries.names if self.pandas_index else []
        return [
            *self.table.names,
            *self.unlisted,
            *(str(n or "") for n in index if len(index) == 1),
        ]

    @property
    def ids(self) -> Table:
        return self.table.select({"id": self.id_col})


def scan_fingerprints(encoder: Encoder | None, batches: Batches) -> Sends[Fingerprints]:
    """The fingerprints of an Identity's rows."""
    for batch in encoder.pieces(batches) if encoder else batches:
        if encoder or FINGERPRINT in batch.schema.names:
            prints = encoder.fingerprints(batch) if encoder else batch[FINGERPRINT]
            yield send(0, Fingerprints(batch["id"], prints.fill_null(INVALID).to_numpy()))
        else:
            for body in (message.body for message in scan_points(False, [batch])):
                if isinstance(body, Scanned):
                    yield send(0, Fingerprints(body.id, body.fingerprint))
                elif isinstance(body, Invalid):
                    yield send(0, Fingerprints(body.id, np.full(len(body.id), INVALID)))
