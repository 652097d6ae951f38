"""Every row's label as it stands, with each change on disk before it counts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations import journal
from sslspark.annotations.answers import GIVEN, MARKS, RANDOM, TEST, UNDONE, roles_of
from sslspark.annotations.classes import SKIPPED, ValueCounts, Vocabulary
from sslspark.annotations.labels import Labels
from sslspark.annotations.merge import Merged
from sslspark.annotations.notations import as_written
from sslspark.annotations.rows import INVALID
from sslspark.annotations.sources import INFERRED, class_array
from sslspark.annotations.spelling import class_text
from sslspark.errors import InputError
from sslspark.inputs.folders import StoredRun
from sslspark.inputs.ids import shown
from sslspark.maths.arrays import NONE, Vector
from sslspark.model.model import Model
from sslspark.settings import LabelSettings
from sslspark.store.format import FINGERPRINT, VERTEX
from sslspark.store.local import LocalLocation
from sslspark.store.location import Location

CLASS_BITS = 32


class Seeds(NamedTuple):
    """The labels at one moment, as the graph sees them."""

    pairs: Vector  # each distinct vertex and label that spreads, in one number, ascending
    taken: Vector  # the vertices that have one or were skipped, ascending

    @staticmethod
    def split(pairs: Vector) -> tuple[Vector, Vector]:
        return pairs >> CLASS_BITS, pairs & (2**CLASS_BITS - 1)


class Change(NamedTuple):
    """What one call overwrote. `entry` is its place in the journal, until the run is saved."""

    rows: Vector
    label: Vector
    role: Vector
    entry: int | None


class Book:
    """Labels and roles by row. A label is a place in `texts`, which only ever grows.

    A row is a place in `ids`. Those stay as the session found them, though a save may write the
    rows in another order than Spark did.
    """

    def __init__(self, model: Model, run: StoredRun, ids: pa.Array, drafts: LocalLocation) -> None:
        runtime, labels = model.runtime, model.labels
        self.model, self.run, self.ids, self.drafts = model, run, ids, drafts
        stored = self.in_order(runtime.to_arrow(model.graph.vertices), "id")
        self.vertex: Vector = stored[VERTEX].fill_null(NONE).to_numpy()
        self._prints = stored[FINGERPRINT] if run.manifest.numbered else pa.nulls(len(ids))

        self.texts = [class_text(name) for name in labels.names]
        self.kind = labels.kind
        self.label = np.full(len(self.ids), NONE, np.int32)
        self.role = np.zeros(len(self.ids), np.int8)
        for merged in runtime.collect(labels.messages).all(Merged):
            rows = self.find(merged.id)
            self._set(rows[rows != NONE], merged.label[rows != NONE], merged.role[rows != NONE])

        self.saved_seeds = self.seeds()
        self.entries: list[pa.Table] = []
        self.history: list[Change] = []

    def replay(self) -> None:
        """Take in the labels that an earlier session was given, and did not save."""
        for entry in journal.entries(self.run.folder):
            self._take(entry)

    # Reading

    def snapshot(self) -> "Book":
        """A copy to read, which later labels leave as it is."""
        book = copy(self)
        book.label, book.role = self.label.copy(), self.role.copy()
        book.texts, book.entries, book.history = self.texts[:], self.entries[:], self.history[:]
        return book

    def seeds(self) -> Seeds:
        rows = np.flatnonzero(self.label != NONE)
        rows = rows[(self.vertex[rows] != NONE) & (self.role[rows] != TEST)]
        vertex, label = self.vertex[rows].astype(np.int64), self.label[rows]
        return Seeds(np.unique((vertex << CLASS_BITS | label)[label >= 0]), np.unique(vertex))

    def spreading(self, rows: Vector) -> Vector:
        """Each row's label, if it has one that spreads, or NONE."""
        label = self.label[rows]
        return np.where((label >= 0) & (self.role[rows] != TEST), label, NONE)

    def as_labels(self) -> Labels:
        """The saved labels, with every class so far declared, for a sheet's list."""
        labels = self.model.labels
        names = map(self.name_of, range(len(labels.names), len(self.texts)))
        new = (each for name in names for each in labels.notation.classes_in(name))
        return replace(labels, declared=list(dict.fromkeys([*labels.declared, *new])))

    def name_of(self, label: int) -> Any:
        return self.model.labels.notation.parse(self.texts[label], self.kind)

    def classes_in(self, labels: Vector) -> list[Any]:
        """The classes or the tags that these labels have, in order."""
        return self.model.labels.notation.classes_among(map(self.name_of, labels.tolist()))

    def column(self, labels: Vector) -> pa.Array:
        """These labels as a column, with null for NONE and SKIPPED."""
        distinct, place = np.unique(labels[labels >= 0], return_inverse=True)
        places = np.zeros(len(labels), int)
        places[labels >= 0] = place
        names = class_array([self.name_of(label) for label in distinct], self.type)
        return names.take(pa.array(places, mask=labels < 0))

    def answers(self, rows: Vector) -> pa.Array:
        """Each row's own label as it stands, even if it is a test row."""
        return self.column(self.label[rows])

    @property
    def type(self) -> pa.DataType:
        """A label's type. It is the run's own, for as long as the classes are of its kind."""
        labels = self.model.labels
        is_own = labels.classes and labels.kind == self.kind and not self.entries
        return labels.type if is_own else labels.notation.type(INFERRED[self.kind])

    def in_order(self, table: pa.Table, id_col: str) -> pa.Table:
        """With a row for each of `ids`. One that the table lacks has nulls."""
        if table[id_col].equals(pa.chunked_array([self.ids])):
            return table
        table = table.take(pc.index_in(self.ids, table[id_col].combine_chunks()))
        return table.set_column(table.column_names.index(id_col), id_col, self.ids)

    def rows_of(self, ids: Sequence[Any] | pa.Array) -> Vector:
        if not len(ids):
            return np.empty(0, int)
        try:
            written = ids if isinstance(ids, pa.Array) else pa.array(list(ids))
        except pa.ArrowException:  # of several types
            written = pa.array(map(str, ids))
        rows = self.find(self.model.labels.id_format.parse(written))
        if (is_unknown := rows == NONE).any():
            raise InputError(
                f"a label needs the id of a row, but none has {shown(written.filter(is_unknown))}. "
                f"Look in the column {self.run.manifest.id_col!r}."
            )
        return rows

    def find(self, ids: pa.Array) -> Vector:
        """The row of each id, or NONE. It hashes these ids, which are few, and not the rows'."""
        rows = pc.indices_nonzero(pc.is_in(self.ids, ids))
        found = rows.take(pc.index_in(ids, self.ids.take(rows))).cast(pa.int64())
        return found.fill_null(NONE).to_numpy()

    # Writing

    def write(self, rows: Vector, answers: Sequence[Any], role: Vector, new: Sequence[Any]) -> None:
        """Nothing is taken unless all can be. `new` are classes that are no slips."""
        written = [(isinstance(answer, str), as_written(answer)) for answer in answers]
        meant = {}
        for is_text in False, True:  # apart, since the text 1.234 may be 1234 and the number not
            counts = Counter(text for kind, text in written if kind == is_text)
            source = ValueCounts("your answer", None, counts, is_typed=not is_text)
            meant[is_text] = self._meanings(source, new)
        labels = [meant[is_text][text] for is_text, text in written]
        if len(np.unique(rows)) < len(rows):
            raise InputError("a row may have one label in a call, but an id is given twice.")
        if ((role == TEST) & (self.label[rows] >= 0) & (self.role[rows] != TEST)).any():
            raise InputError(
                "a test row must have no label that spreads, but one of these has. Draw the "
                "sample with suggest(random=True)."
            )
        # A row that was drawn at random stays so. A test row that is given a label now spreads.
        drawn = np.maximum(role, self.role[rows])
        drawn[(drawn == TEST) & (role != TEST) & (np.array(labels) != "")] = RANDOM
        self._take(self._append(rows, pa.array(labels), drawn))

    @property
    def last_change(self) -> Change:
        if not self.history:
            raise InputError("undo takes back a call of label, but there has been none.")
        return self.history[-1]

    def undo(self) -> None:
        rows, label, role, entry = self.last_change
        if entry is None:  # the run has it now, so only another entry can take it back
            texts = pa.array(self.texts, pa.string()).take(pa.array(label, mask=label < 0))
            marks = np.where(label == NONE, UNDONE, role)
            self.entries.append(self._append(rows, texts.fill_null(""), marks))
        else:
            self._store(self.run.folder, entry, nothing := self.entries[entry][:0])
            self.entries[entry] = nothing
        self.history.pop()
        self._set(rows, label, role)

    def seal(self) -> list[pa.Table]:
        """The entries so far, for a run to take in. No undo will change them now."""
        self.history = [change._replace(entry=None) for change in self.history]
        return self.entries[:]

    def carry_over(self, sealed: int, folder: Location) -> None:
        """Make the later entries the journal of a run that has taken in the first so many."""
        for number, entry in enumerate(self.entries[sealed:]):
            self._store(folder, number, entry)

    def saved(self, sealed: int, seeds: Seeds) -> None:
        """That run is in place, and these are its labels."""
        self.entries, self.saved_seeds = self.entries[sealed:], seeds
        self.history = [
            change if change.entry is None else change._replace(entry=change.entry - sealed)
            for change in self.history
        ]

    def _meanings(self, answers: ValueCounts, new: Sequence[Any]) -> Mapping[str, str]:
        """By the rules for a sheet: each answer's class as text, or "" if it takes a label back."""
        saved, counts = self.model.labels, answers.counts
        in_use = np.bincount(self.label[self.label >= 0], minlength=len(self.texts)).tolist()
        guessed = saved.notation.alone(saved.classes)  # a class may have guesses, and no label
        known = dict.fromkeys(map(class_text, guessed), 1)
        known |= {text: count for text, count in zip(self.texts, in_use, strict=True) if count}
        if counts.keys() <= known.keys():
            return {text: text for text in counts}
        found = self._resolved(known, answers, [*map(class_text, new)])
        places = {text: found.meaning[1].get(text, SKIPPED) for text in counts}
        meant = {t: "" if p == SKIPPED else class_text(found.names[p]) for t, p in places.items()}
        has_fixed_shares = not isinstance(self.model.plan.settings.priors, str)
        if has_fixed_shares and set(meant.values()) - {"", *known}:
            raise InputError(
                "this run's priors give a share for each class, so it cannot take a new one. "
                'Open the session with priors="auto".'
            )
        return meant

    def _resolved(self, known: dict[str, int], answers: ValueCounts, new: list[str]) -> Vocabulary:
        """As `gather` will read the run's ledger and then the journal."""
        model, saved = self.model, self.model.labels
        kind = saved.kind if saved.names else None
        own = ValueCounts("the run", kind, known, settled=True, is_typed=True)
        unsaved = set(self.texts) - set(saved.texts)
        settings = replace(model.options.settings(LabelSettings), new_class=[*new, *unsaved])
        rows, is_open = len(self.ids), model.plan.settings.open
        return saved.notation.resolve([own, answers], rows, settings, saved.retired, is_open)

    def _append(self, rows: Vector, labels: pa.Array, role: Vector) -> pa.Table:
        prints = self._prints.take(rows).cast(pa.int64()).fill_null(INVALID)
        columns = self.ids.take(rows), labels, MARKS.take(role), prints
        entry = pa.table(columns, ["id", "label", "role", "fingerprint"])
        self._store(self.run.folder, len(self.entries), entry)
        return entry

    def _store(self, run: Location, number: int, entry: pa.Table) -> None:
        file = LocalLocation(str(journal.file_of(run, number)))
        file.write_durably(journal.as_bytes(entry), self.drafts)

    def _take(self, entry: pa.Table) -> None:
        if len(entry):
            rows = self.find(entry["id"].combine_chunks())
            self.history.append(Change(rows, self.label[rows], self.role[rows], len(self.entries)))
            texts = entry["label"].combine_chunks()
            self._learn_classes(texts.unique().to_pylist())
            label = pc.index_in(texts, pa.array(self.texts, pa.string())).fill_null(SKIPPED)
            role = roles_of(entry["role"].combine_chunks())
            self._set(rows, label.to_numpy(), role)
            self._set(rows[role == UNDONE], NONE, GIVEN)
        self.entries.append(entry)

    def _learn_classes(self, texts: list[str]) -> None:
        if new := [text for text in texts if text and text not in self.texts]:
            self.texts += new
            self.kind = self._resolved(
                dict.fromkeys(self.texts, 1), ValueCounts("", None, {}), new
            ).kind

    def _set(self, rows: Vector, label: Vector | int, role: Vector | int) -> None:
        self.label[rows], self.role[rows] = label, role
