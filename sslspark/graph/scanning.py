"""From the user's rows to scanned points, through their encoder if they have one."""

import logging
from functools import partial
from typing import NamedTuple

from sslspark.encoder import embedding, models, scaling, summary
from sslspark.encoder.encoder import Encoder, Misfit
from sslspark.encoder.rows import (
    check_before_embedding,
    encoder_of,
    refuse_misfits,
    with_gaps_filled,
)
from sslspark.graph import points
from sslspark.graph.points import InputStats, Invalid, Scanned, ScanReport
from sslspark.inputs.features import FeatureTable
from sslspark.inputs.folders import StoredGraph
from sslspark.runtime.base import Batches, Messages, Runtime, total
from sslspark.runtime.messages import Sends, to_driver
from sslspark.store.format import Scaling

log = logging.getLogger(__name__)


class Read(NamedTuple):
    """`rows` are the given ones, with the encoding that they turned out to need."""

    rows: FeatureTable
    stats: InputStats
    long_texts: int


def scan_features(
    runtime: Runtime, rows: FeatureTable, metric: str, graph: StoredGraph | None = None
) -> tuple[Messages, Read]:
    """New rows must be like those of the `graph`, and are scaled as they were.

    Columns of numbers are first read as they are, so that only those with gaps pay for a sample.
    """
    stored, encoder = graph.manifest if graph else None, encoder_of(rows)
    tables, long_texts = [rows.points], 0
    if encoder and (model := rows.encoding.model):
        check_before_embedding(runtime, encoder, rows)
        files = models.same_as(model, rows.settings.model)
        tables, long_texts = embedding.embed(runtime, encoder, rows.points, files, rows.scratch)
        encoder = None
    if graph and long_texts:
        log.warning("%s", summary.long(long_texts))

    work = partial(_scan, encoder, metric == "cosine", stored.scaling if stored else None)
    scanned, reports = runtime.save(total([runtime.scan(work, each) for each in tables]), "scan")
    refuse_misfits(rows.encoding, reports)
    if rows.may_hide_gaps and points.have_gaps(reports):
        del scanned
        return scan_features(runtime, with_gaps_filled(runtime, rows, graph), metric, graph)
    dimensions = stored.dimensions if stored else None
    stats = points.input_stats(reports, rows.settings.skip_invalid, dimensions)
    return scanned, Read(rows, stats, long_texts)


def _scan(
    encoder: Encoder | None, cosine: bool, stored: Scaling | None, batches: Batches
) -> Sends[Scanned | Invalid | ScanReport | Misfit]:
    misfits: list[Misfit] = []
    if encoder:
        batches = encoder.encoded(encoder.until_misfit(batches, misfits))
    for message in points.scan_points(cosine, batches):
        rows = message.body
        if stored and isinstance(rows, Scanned) and rows.X.shape[1] == len(stored.centre):
            message = message._replace(body=rows._replace(X=scaling.scaled(rows.X, stored, cosine)))
        yield message
    yield from map(to_driver, misfits)
