"""Text. A row's text columns are read as one text, which has one embedding."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sslspark.encoder import models, sentences
from sslspark.inputs.cells import trimmed
from sslspark.inputs.folders import StoredGraph
from sslspark.maths.arrays import Matrix
from sslspark.runtime.tables import Table
from sslspark.store.encoding import SentenceModel
from sslspark.store.format import VERTEX


def joined(columns: Sequence[pa.Array]) -> pa.Array:
    """A line for each column. It is empty, and not null, where they all are."""
    lines = (
        pc.if_else(each.is_null(nan_is_null=True), "", each.cast("string")) for each in columns
    )
    return trimmed(pc.binary_join_element_wise(*lines, "\n"))


def embed(model: SentenceModel, texts: Sequence[str]) -> Matrix:
    """Unit vectors for a few texts, on the driver, by a stored graph's model."""
    return sentences.load(models.same_as(model)).embed(texts).X


def by_vertex(graph: StoredGraph) -> Table:
    """`vertex`, which copies share and an invalid row lacks, and then the columns for `joined`."""
    stored = graph.manifest
    texts = {str(i): stored.columns[name] for i, name in enumerate(stored.encoding.text_cols)}
    return graph.vertices.select({"vertex": VERTEX} | texts)
