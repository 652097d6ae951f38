"""Each task by its name, and the output of a run or of new rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from sslspark.annotations.sources import class_array, entry_type
from sslspark.errors import InputError
from sslspark.settings import CLASSES, TAGS, VALUES, SolveSettings
from sslspark.store.format import Calibration
from sslspark.tasks.base import Output
from sslspark.tasks.classes import output as of_classes
from sslspark.tasks.estimates.task import Estimates
from sslspark.tasks.tags.task import Tags
from sslspark.tasks.values.task import Values

ESTIMATES: dict[str, type[Estimates]] = {TAGS: Tags, VALUES: Values}


def output(
    task: str,
    labels: pa.Array,
    classes: Sequence[Any],
    calibration: Calibration,
    settings: Mapping[str, Any],
    probabilities: bool = False,
) -> Output:
    """A row's label is a place in `labels`. Those of classes begin with the scored `classes`."""
    if task == CLASSES:
        top, is_open = settings["top"], bool(settings.get("open"))
        return of_classes.Output(labels, len(classes), calibration, top, probabilities, is_open)
    tags = class_array(classes, entry_type(labels.type))
    return ESTIMATES[task].OUTPUT(labels, tags, calibration, settings["top"], probabilities)


def refuse_idle_options(task: str, settings: SolveSettings) -> None:
    if task != CLASSES and settings.open:
        raise InputError(f"--open finds rows of no labelled class, but these are {task}. Drop it.")
    if task != CLASSES and settings.priors != SolveSettings.priors:
        raise InputError(
            f"--priors shares the rows out among classes, but these are {task}. Drop it."
        )
