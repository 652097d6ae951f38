"""The text of each vertex, or of each new row, for members to read."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.encoder import text
from sslspark.encoder.encoder import Encoder
from sslspark.evidence.member import TEXT, Form
from sslspark.inputs.folders import StoredGraph
from sslspark.maths.arrays import Vector
from sslspark.runtime import keys
from sslspark.runtime.base import Batches, Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, to_owners

CHARACTERS = 1_000  # from the start of a text, which bounds the sample's size


class Texts(NamedTuple):
    vertex: Vector
    text: pa.Array


class NewTexts(NamedTuple):
    id: pa.Array
    text: pa.Array


def deal_new(encoder: Encoder, partitions: int, batches: Batches) -> Sends[NewTexts]:
    """By the hash of their ids."""
    for batch in batches:
        ids = batch["id"]
        yield from keys.deal(NewTexts(ids, _start(encoder.texts(batch))), ids, partitions)


def by_shard(runtime: Runtime, graph: StoredGraph) -> Messages:
    """Each one's TEXT Form."""
    layout = graph.manifest.layout
    scanned = runtime.scan(partial(_scan, layout.starts), text.by_vertex(graph))
    return runtime.step(_in_order, layout.shards, scanned)


def _scan(starts: list[int], batches: Batches) -> Sends[Texts]:
    for batch in batches:
        vertex, *columns = batch.filter(batch["vertex"].is_valid()).columns
        yield from to_owners(starts, Texts(vertex.to_numpy(), _start(text.joined(columns))))


def _start(texts: pa.Array) -> pa.Array:
    return pc.utf8_slice_codeunits(texts, 0, CHARACTERS)


def _in_order(inbox: Inbox[Texts]) -> Sends[Form]:
    """Near-copies share a vertex. It takes the same one of their texts, however they came."""
    vertex, texts = inbox.joined(Texts)
    order = np.lexsort((keys.hashes(texts), vertex))
    first = np.unique(vertex[order], return_index=True)[1]
    yield send(inbox.partition, Form(TEXT, texts.take(order[first])))
