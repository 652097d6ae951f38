"""Embed the text of all rows, in waves.

A text's hash picks its wave and its partition, so repeats meet and are embedded once. Each wave is
written down, which shows progress and lets a killed job go on.
"""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.encoder import sentences
from sslspark.encoder.encoder import Encoder, as_points
from sslspark.encoder.models import Files
from sslspark.inputs.opening import open_written
from sslspark.maths.arrays import Matrix, spans
from sslspark.runtime import keys
from sslspark.runtime.base import Batches, Rows, Runtime, total
from sslspark.runtime.messages import Inbox, Sends, scatter, take, to_driver
from sslspark.runtime.tables import Table
from sslspark.store.format import FINGERPRINT
from sslspark.store.location import Location

log = logging.getLogger(__name__)

CHARACTERS_A_CORE = 2**20  # in one wave: about a quarter of a minute
MOST_CHARACTERS = 2**15  # of one text: more than the windows that are read of it can hold
MOST_WAVES = 20  # each reads all the text again
PARTITION_ROWS = 2**14  # whose embeddings a task holds
FINISHED = "_finished"


class Texts(NamedTuple):
    """Rows with the vectors of their other columns."""

    id: pa.Array
    fingerprint: pa.Array
    X: Matrix
    text: pa.Array


class Count(NamedTuple):
    amount: int


class Shipped(NamedTuple):
    """A model's files, and how a task finds its own copies."""

    files: Files
    weights: Callable[[], Path]
    tokenizer: Callable[[], Path]

    def load(self) -> sentences.Network:
        own = self.files._replace(weights=self.weights(), tokenizer=self.tokenizer())
        return sentences.load(own)


def embed(
    runtime: Runtime, encoder: Encoder, table: Table, files: Files, folder: Location
) -> tuple[list[Table], int]:
    """Tables as `Encoder.encoded` gives, and how many texts were longer than the window."""
    sentences.load(files)  # a damaged model fails here, and not in every task
    model = Shipped(files, runtime.ship(files.weights), runtime.ship(files.tokenizer))
    counts = runtime.collect(runtime.scan(partial(_characters, encoder), table))
    size = sum(each.amount for each in counts.all(Count))
    waves = int(np.clip(ceil(size / (runtime.cores * CHARACTERS_A_CORE)), 1, MOST_WAVES))
    partitions = runtime.cores * ceil(table.rows / (waves * runtime.cores * PARTITION_ROWS))
    schema = pa.schema(
        {
            "id": table.type_of("id"),
            "features": pa.list_(pa.from_numpy_dtype(encoder.precision)),
            FINGERPRINT: pa.int64(),
            "is_long": pa.bool_(),
        }
    )

    folders = [folder / f"{files.model.digest[:16]}-{wave}-of-{waves}" for wave in range(waves)]
    if finished := sum((each / FINISHED).exists() for each in folders):
        log.info("resuming after %.0f%% of the text, which is embedded", 100 * finished / waves)
    for wave, written in list(enumerate(folders))[finished:]:
        doing = f"embedding {table.rows:,} texts: {wave / waves:.0%}"
        log.info("%s", doing, extra={"progress": wave / waves})
        written.delete()
        dealt = runtime.scan(partial(_deal, encoder, wave, waves, partitions), table)
        runtime.write(Rows(partial(_embed, model), partitions, dealt, schema), written)
        (written / FINISHED).write("")

    tables = [table for each in folders if (table := open_written(runtime, each)).rows]
    long = runtime.collect(total([runtime.scan(_long, t.only(["is_long"])) for t in tables]))
    points = [table.only(schema.names[:-1]) for table in tables]
    return points, int(sum(each.amount for each in long.all(Count)))


def _characters(encoder: Encoder, batches: Batches) -> Sends[Count]:
    lengths = (pc.utf8_length(encoder.texts(batch)).to_numpy() for batch in batches)
    yield to_driver(Count(sum(np.minimum(each, MOST_CHARACTERS).sum() for each in lengths)))


def _long(batches: Batches) -> Sends[Count]:
    yield to_driver(Count(sum(batch["is_long"].true_count for batch in batches)))


def _deal(
    encoder: Encoder, wave: int, waves: int, partitions: int, batches: Batches
) -> Sends[Texts]:
    for batch in encoder.pieces(batches):
        partition, own_wave = np.divmod(keys.hashes(encoder.texts(batch)), waves)
        if len(own := batch.filter(own_wave == wave)):
            texts = pc.utf8_slice_codeunits(encoder.texts(own), 0, MOST_CHARACTERS)
            rows = Texts(own["id"], encoder.fingerprints(own), encoder.vectors(own), texts)
            yield from scatter(partition[own_wave == wave] % partitions, rows)


def _embed(model: Shipped, inbox: Inbox[Texts]) -> Iterator[list]:
    rows = inbox.joined(Texts)
    coded = rows.text.dictionary_encode()
    distinct, text_of = model.load().embed(coded.dictionary.to_pylist()), coded.indices.to_numpy()
    for span in spans(len(text_of), PARTITION_ROWS // 4):
        own, embedded = take(rows, span), take(distinct, text_of[span])
        batch = as_points(own.id, np.hstack([own.X, embedded.X]), own.fingerprint)
        yield [*batch.columns, embedded.is_long]
