"""The step that turns batches of rows into vectors, all but their text."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.encoder import categories, dates, dense, fingerprints, gaps, numbers, sparse, text
from sslspark.errors import InputError
from sslspark.inputs import cells, vectors
from sslspark.inputs.cells import Mask
from sslspark.inputs.ids import shown
from sslspark.maths.arrays import Matrix, spans
from sslspark.runtime.base import Batches
from sslspark.runtime.messages import Sends, to_driver
from sslspark.store import encoding as kinds
from sslspark.store.encoding import Axes, Column, Encoding
from sslspark.store.format import FINGERPRINT

# The module for each kind of column. Each has `encode`, which fills in its places of a matrix of
# zeros; `faults`, which marks the values that it cannot encode; and HOLDS, which says what it can.
KINDS: dict[str, Any] = {
    kinds.NUMBER: numbers,
    kinds.DATE: dates,
    kinds.BOOLEAN: categories,
    kinds.CATEGORY: categories,
    kinds.VECTOR: dense,
    kinds.SPARSE: sparse,
}
PIECE_BYTES = 2**22  # of the input
PIECE_VALUES = 2**21  # of the output
COLUMNS = 4_096  # that share those. Each costs a piece some time, so more get larger pieces


class Misfit(NamedTuple):
    """A value that the column at this place cannot hold."""

    place: int
    id: str
    value: str


@dataclass(frozen=True)
class Encoder:
    """A batch has `id`, and each column that is used, named by its place in the encoding."""

    encoding: Encoding
    skip_invalid: bool = False
    axes: Mapping[int, Axes] = field(default_factory=dict)

    @property
    def precision(self) -> type:
        """Numbers in their own units may need all their digits."""
        measures = (column for column in self.encoding.columns if column.kind in kinds.MEASURES)
        return np.float32 if all(column.spread for column in measures) else np.float64

    def encoded(self, batches: Batches) -> Batches:
        """`id`, `features` and FINGERPRINT, which is null for a row that cannot be used."""
        for batch in self.pieces(batches):
            yield as_points(batch["id"], self.vectors(batch), self.fingerprints(batch))

    def pieces(self, batches: Batches) -> Batches:
        """The same rows, in batches that are small both as they come and once encoded."""
        width = self.encoding.width
        for batch in filter(len, batches):
            most = min(len(batch) * PIECE_BYTES // batch.nbytes, PIECE_VALUES // max(1, width))
            most *= ceil(batch.num_columns / COLUMNS)
            yield from (batch[span] for span in spans(len(batch), max(1, most)))

    def vectors(self, batch: pa.RecordBatch) -> Matrix:
        """Beside a vector or a text, the single values together have as much say as it has."""
        singles = len(self.encoding.names(*kinds.SINGLE_VALUES))
        has_others = singles < len(self.encoding.used)
        X: Matrix = np.zeros((len(batch), self.encoding.width), self.precision)
        end = 0
        for place, column, values in self._columns(batch, *KINDS):
            more = [self.axes[place]] if column.kind == kinds.SPARSE else []
            part, end = X[:, end : end + column.width], end + column.width
            KINDS[column.kind].encode(column, values, part, *more)
            if column.kind in kinds.SINGLE_VALUES and has_others:
                part *= singles**-0.5
        return X

    def texts(self, batch: pa.RecordBatch) -> pa.Array:
        return text.joined([values for *_, values in self._columns(batch, kinds.TEXT)])

    def fingerprints(self, batch: pa.RecordBatch) -> pa.Array:
        _, columns, values = zip(*self._columns(batch), strict=True)
        if not self.encoding.is_mixed and all(vectors.is_number(each.type) for each in values):
            hashes = fingerprints.of_numbers(values)
        else:
            hashes = fingerprints.of_any([column.name for column in columns], values)
        return pa.array(hashes, mask=self._unusable(batch))

    def _unusable(self, batch: pa.RecordBatch) -> Mask:
        unusable = np.zeros(len(batch), bool)
        if len(self.encoding.text_cols) == len(self.encoding.used):
            unusable |= cells.is_empty(self.texts(batch))
        if self.skip_invalid:
            for _, column, values in self._columns(batch, *KINDS):
                unusable |= gaps.blank(values) | KINDS[column.kind].faults(column, values)
        return unusable

    def misfits(self, batches: Batches) -> Sends[Misfit]:
        """The first that these batches hold."""
        found: list[Misfit] = []
        deque(self.until_misfit(batches, found), maxlen=0)
        return map(to_driver, found)

    def until_misfit(self, batches: Batches, found: list[Misfit]) -> Batches:
        """The rows, up to a value that its column cannot hold, which is then `found`."""
        for batch in self.pieces(batches):
            for place, column, values in () if self.skip_invalid else self._columns(batch, *KINDS):
                found += misfits_in(place, column, batch["id"], values)
                if found:
                    return
            yield batch

    def _columns(self, batch: pa.RecordBatch, *of: str) -> Iterator[tuple[int, Column, pa.Array]]:
        """Those of these kinds, or with none given all. One that the batch lacks is null."""
        present = dict(zip(batch.schema.names, batch.columns, strict=True))
        nulls = pa.nulls(len(batch), pa.int32())
        for place, column in enumerate(self.encoding.columns):
            if column.kind in of or not of:
                yield place, column, present.get(str(place), nulls)


def as_points(ids: pa.Array, X: Matrix, fingerprints: pa.Array) -> pa.RecordBatch:
    offsets = np.arange(len(X) + 1, dtype=np.int32) * X.shape[1]
    features = pa.ListArray.from_arrays(offsets, X.ravel())
    return pa.record_batch({"id": ids, "features": features, FINGERPRINT: fingerprints})


def misfits_in(place: int, column: Column, ids: pa.Array, values: pa.Array) -> list[Misfit]:
    """The first, if there is any."""
    if not (wrong := KINDS[column.kind].faults(column, values)).any():
        return []
    return [Misfit(place, shown(ids.filter(wrong)), _described(values.filter(wrong)[:1]))]


def refusal(encoding: Encoding, misfit: Misfit) -> InputError:
    column = encoding.columns[misfit.place]
    return InputError(
        f"a column of {KINDS[column.kind].HOLDS.format(size=column.size)} may hold nothing else, "
        f"but {column.name!r} holds {misfit.value} at id {misfit.id}, for one. Mend such rows, or "
        "leave the column out of --features-col."
    )


def _described(value: pa.Array) -> str:
    if value.null_count:
        return "nothing"
    if vectors.is_vector(value.type):
        size = vectors.lengths(vectors.as_vectors([value]))[0]
        return f"a vector of {size:,} numbers, NaNs or nulls"
    return repr(str(value[0].as_py())[:40])
