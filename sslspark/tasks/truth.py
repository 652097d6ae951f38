"""True labels for some of a run's rows, and which of their lines make the sample."""

from typing import NamedTuple

import numpy as np

from sslspark.annotations.labels import Labels
from sslspark.annotations.merge import Merged
from sslspark.annotations.sources import Source
from sslspark.errors import InputError
from sslspark.maths import sampling
from sslspark.maths.arrays import Vector
from sslspark.runtime import keys
from sslspark.runtime.base import Runtime
from sslspark.runtime.messages import Inbox, Sends, take, to_driver
from sslspark.runtime.tables import Table
from sslspark.store.format import ScoredManifest


class LastAnswered(NamedTuple):
    order: Vector


class Truth(NamedTuple):
    """The `labels` of one `source`, beside the run and the table that they are to judge."""

    runtime: Runtime
    scored: Table
    run: ScoredManifest
    labels: Labels
    source: Source

    def last_answered(self) -> int | None:
        """The last answer's place in a random sheet, or None where every line has one."""
        source, outcome = self.source, self.labels.outcome
        # With a line for every row it is a column, whose blanks were never drawn.
        is_column = source.table and source.table.rows >= self.run.rows and not source.origins
        if is_column or not outcome.unanswered + outcome.skipped:
            return None
        found = self.runtime.step(_last, self.labels.partitions, self.labels.messages)
        return int(self.runtime.collect(found).joined(LastAnswered).order.max())

    def no_sample(self) -> InputError:
        return InputError(
            f"the truth must cover rows that had no given label, but none is in {self.source.name}"
            ". Check its ids and --truth-col."
        )


def in_the_sample(lines: Merged, last: int | None) -> Merged:
    """The lines with an answer, and any that were passed over on the way to the `last`."""
    hashes = keys.hashes(lines.id)
    return take(lines, lines.label >= 0 if last is None else sampling.was_reached(hashes, last))


def _last(inbox: Inbox[Merged]) -> Sends[LastAnswered]:
    lines = inbox.joined(Merged)
    last = sampling.last_answered(keys.hashes(lines.id), lines.label >= 0)
    yield to_driver(LastAnswered(np.array([last], np.uint64)))
