"""What a fit of tags or values says of itself, on random rows and on hidden labels."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import stack, take
from sslspark.store.format import Member
from sslspark.tasks import tests
from sslspark.tasks.base import Figures
from sslspark.tasks.estimates.output import EstimatesOutput
from sslspark.tasks.tests import LEAST_ROWS, Judged

if TYPE_CHECKING:
    from sslspark.tasks.estimates.task import Estimates, Readout

LEAST_MEASURED = 5  # hidden labels


def figures(task: "Estimates", runtime: Runtime, readout: "Readout", messages: Messages) -> Figures:
    """The messages have the placed labels, and every page's Top."""
    assert readout.learned
    label, drawn, top = task.hidden(readout)
    is_fair = ~task.is_set_aside[label]
    hidden, drawn = take(Judged(label, *top), is_fair), drawn[is_fair]
    random = take(hidden, np.repeat(np.arange(len(drawn)), drawn))
    if task.tested and (tested := tests.judged(runtime, task.plan, messages, top.order.shape[1])):
        # Test rows are judged by the run itself, and hidden labels by one that knows less.
        tested = take(tested, tested.top.reached)
        random = tested if np.sum(tested.label >= 0) >= LEAST_ROWS else stack([tested, random])
    answered = take(random, random.label >= 0)

    calibration = task.calibration(readout)
    output = task.output(calibration)
    if len(answered.label) >= LEAST_ROWS:
        calibration = output.calibrated(output.said(answered.top), output.names(answered.label))
        calibration.calibrated, calibration.sample = True, len(answered.label)
    elif calibration.calibrated:
        calibration = task.by_hidden(output, hidden)
    as_written = replace(output, calibration=calibration)
    return Figures(
        calibration=calibration,
        blend=[Member(name, weight, None) for name, weight in readout.learned.weights.items()],
        class_factors=[1.0] * task.plan.columns,
        on_hidden=_measures(as_written, hidden, LEAST_MEASURED),
        on_random=_measures(as_written, answered, LEAST_ROWS),
        accuracy=task.accuracy(output, random),
        set_aside=task.labels.filter(task.is_set_aside).to_pylist(),
    )


def _measures(output: EstimatesOutput, rows: Judged, least: int) -> dict[str, float] | None:
    if len(rows.label) < least:
        return None
    found = output.measures(output.sums(output.said(rows.top), output.names(rows.label)))
    return {name: value for name, value in found.items() if isinstance(value, int | float)}
