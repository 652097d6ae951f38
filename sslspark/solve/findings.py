"""What the hidden labels teach. A run stores it, for `audit` and for `add`.

To learn it afresh is much of a solve's work. After some more rows, that would also deal the folds
and draw the sample again, and so change the class of a few percent of the rows for no gain.
"""

import io
import logging
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from sslspark.maths import novelty
from sslspark.maths.arrays import Vector
from sslspark.runtime.base import Runtime
from sslspark.runtime.messages import Inbox, Message, to_driver
from sslspark.solve.blend import Assessment, Hidden
from sslspark.solve.layers import FAR, SAMPLE, Layers, Means, ScoredRows, is_reached
from sslspark.solve.models import Models
from sslspark.solve.plan import Plan
from sslspark.solve.rule import Rule, unlabelled
from sslspark.store.format import Packed

log = logging.getLogger(__name__)

FRINGE = 0.05  # of the reached rows: those with least support, where a new kind would show
MOST_FRINGE = 0.055  # three standard errors above that, on a full sample


class Findings(NamedTuple):
    """A change to these fields, at any depth, needs a new FINDINGS_VERSION."""

    rule: Rule
    assessment: Assessment
    models: Models | None  # those that the blend weighs
    hidden: Hidden  # in the sample, by their vertices when the findings were made
    fringe_support: float  # that the rows of the fringe are under

    def packed(self) -> Packed:
        return Packed(np.frombuffer(msgspec.msgpack.encode(self, enc_hook=_plain), np.uint8))

    @classmethod
    def read(cls, inbox: Inbox) -> "Findings":
        return msgspec.msgpack.decode(inbox.one(Packed).data.data, type=cls, dec_hook=_array)


class Fringe(NamedTuple):
    share: float


def fringe_support(plan: Plan, rule: Rule, sample: ScoredRows) -> float:
    support = _support(plan, rule, sample)
    return float(np.quantile(support, FRINGE)) if len(support) else np.inf


def still_hold(runtime: Runtime, plan: Plan, found: Findings, solved: Layers) -> bool:
    """Whether the labels reach the rows as well as they did, by the main layer's sample."""
    work = partial(_fringe, plan, found.rule, found.fringe_support, solved.means)
    share = runtime.collect(runtime.step(work, 1, solved.messages.only(*SAMPLE))).one(Fringe).share
    log.debug("the rows with least support have gone from %.3f of all to %.3f", FRINGE, share)
    return share <= MOST_FRINGE


def _fringe(plan: Plan, rule: Rule, under: float, means: Means, inbox: Inbox) -> Iterator[Message]:
    support = _support(plan, rule, ScoredRows.of_sample(means, inbox))
    yield to_driver(Fringe(np.count_nonzero(support < under) / max(len(support), 1)))


def _support(plan: Plan, rule: Rule, sample: ScoredRows) -> Vector:
    lift = sample.lift(FAR)
    return novelty.support(lift[unlabelled(plan, sample) & is_reached(lift)], rule.size)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    np.save(file := io.BytesIO(), value, allow_pickle=False)
    return file.getbuffer()


def _array(_: type, data: bytes) -> Vector:
    return np.load(io.BytesIO(data))
