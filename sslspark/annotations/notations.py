"""What a label is in each task: how it is typed in, held in a column, and shown in a sheet.

Whatever the task, the distinct labels are one list of names, and a row's label is a place in it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyarrow as pa

from sslspark.annotations import classes, tags, values
from sslspark.annotations.classes import ValueCounts, Vocabulary
from sslspark.annotations.spelling import class_text
from sslspark.settings import CLASSES, MAX_CLASSES, MAX_LABELS, TAGS, TASKS, VALUES
from sslspark.store.format import RunManifest


class Notation:
    """A label is one class: text, an integer or a boolean."""

    noun: str | None = "class"  # for the named things that a label is made of, if it is
    is_one_class, is_list = True, False
    most = MAX_CLASSES  # distinct labels
    may_become: Sequence[str] = TASKS  # the tasks for which a run's labels may be read again

    # From the sources' cells to the distinct labels, or a refusal where those are in doubt.
    resolve: Callable[..., Vocabulary] = staticmethod(classes.resolve)

    def parse(self, text: str, kind: str) -> Any:
        """The label whose `class_text` this is."""
        return classes.parse(text, kind, "a run")

    def type(self, of_a_class: pa.DataType) -> pa.DataType:
        return of_a_class

    def classes_in(self, label: Any) -> Sequence[Any]:
        return (label,)

    def classes_among(self, labels: Iterable[Any]) -> list[Any]:
        """The classes or the tags that any of these labels has, in order."""
        return sorted({each for label in labels for each in self.classes_in(label)})

    def alone(self, names: Sequence[Any]) -> list[Any]:
        """For each class or tag, the label that has it and no other."""
        return list(names)

    def for_a_sheet(self, column: pa.Array) -> pa.Array:
        return column


class TagNotation(Notation):
    """A label is a sorted tuple of tags, each of which is as a class is."""

    noun = "tag"
    is_one_class, is_list = False, True
    most = MAX_LABELS
    may_become = (TAGS,)
    resolve = staticmethod(tags.resolve)

    def parse(self, text: str, kind: str) -> Any:
        return tuple(sorted(classes.parse(tag, kind, "a run") for tag in tags.in_list(text, [])))

    def type(self, of_a_class: pa.DataType) -> pa.DataType:
        return pa.list_(of_a_class)

    def classes_in(self, label: Any) -> Sequence[Any]:
        return label

    def alone(self, names: Sequence[Any]) -> list[Any]:
        return [(name,) for name in names]

    def for_a_sheet(self, column: pa.Array) -> pa.Array:
        cells = (None if label is None else tags.written(label) for label in column.to_pylist())
        return pa.array(cells, pa.string())


class ValueNotation(Notation):
    """A label is a float."""

    noun = None
    is_one_class = False
    most = MAX_LABELS
    may_become = VALUES, CLASSES
    resolve = staticmethod(values.resolve)

    def parse(self, text: str, kind: str) -> Any:
        return float(text)

    def type(self, of_a_class: pa.DataType) -> pa.DataType:
        return pa.float64()

    def classes_in(self, label: Any) -> Sequence[Any]:
        return ()


NOTATIONS = {CLASSES: Notation(), TAGS: TagNotation(), VALUES: ValueNotation()}


def task_of(sources: Sequence[ValueCounts]) -> str:
    """The task where none is named: tags if some row has a list of several, or else classes."""
    cells = (text.strip() for source in sources for text in source.counts)
    return TAGS if any(len(set(tags.in_list(text, []))) > 1 for text in cells) else CLASSES


def task_of_run(run: RunManifest) -> str | None:
    """A run's task, or None while that is only the default and it has no label yet."""
    return None if run.task == CLASSES and not run.classes else run.task


def as_written(answer: Any) -> str:
    """A Python value, as a source would have it."""
    answer = answer.tolist() if hasattr(answer, "tolist") else answer
    return class_text(tuple(answer) if isinstance(answer, list | set | frozenset) else answer)
