"""Rows to label again, blind: where two labellers disagree, or the run and a test label do.

To look again only where they disagree could only ever raise the run's accuracy. So those rows come
among as many that agree, in no telling order, and with no label or suggestion shown.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations.answers import GIVEN, TEST
from sslspark.annotations.merge import Disputed, Merged
from sslspark.annotations.sources import class_array
from sslspark.inputs.folders import StoredRun
from sslspark.maths import sampling
from sslspark.maths.arrays import NONE, Vector, rank_in_run
from sslspark.model.model import Model
from sslspark.runtime import keys
from sslspark.runtime.base import Batches
from sslspark.runtime.messages import Inbox, Sends, send, take, to_driver
from sslspark.tasks.base import Output

KINDS = DISPUTED, UNDISPUTED, MISSED, MET = range(4)  # the last two are test rows
DRAW_SEED, ORDER_SEED = 1, 2


class Predicted(NamedTuple):
    """`said` has the columns that are held against a label."""

    id: pa.Array
    said: pa.StructArray


class Looks(NamedTuple):
    id: pa.Array
    kind: Vector
    role: Vector

    def some(self, most: Vector) -> "Looks":
        """So many of each kind, at random."""
        order = np.lexsort((sampling.draw_order(keys.hashes(self.id), DRAW_SEED), self.kind))
        return take(self, order[rank_in_run(self.kind[order]) < most[self.kind[order]]])


class Kinds(NamedTuple):
    rows: Vector


class SecondLook(NamedTuple):
    """`waiting` counts the disagreements that the sheet had no room for."""

    id: pa.Array
    role: Vector
    waiting: int


def choose(model: Model, run: StoredRun, n: int, suspects: pa.Array) -> SecondLook:
    """Disputes come first, and test rows take half of what room is left, with the `suspects`."""
    runtime, labels, output = model.runtime, model.labels, model.output(run.manifest.calibration)
    if not (labels.outcome.tested or labels.outcome.disputed):
        return SecondLook(suspects[:0], np.empty(0, int), 0)
    rows = run.scored.select({"id": run.manifest.id_col} | {name: name for name in output.compared})
    work, names = partial(_scan, labels.partitions), class_array(labels.names, labels.type)
    offer = partial(_offer, output, names, model.plan.settings.open, suspects, n)
    offers = runtime.step(offer, labels.partitions, runtime.scan(work, rows) + labels.messages)
    reports = runtime.collect(runtime.step(partial(_gather, n), 1, offers))

    there = reports.one(Kinds).rows
    wanted = np.zeros(len(KINDS), int)
    wanted[DISPUTED] = min(there[DISPUTED], n)
    wanted[UNDISPUTED] = min(wanted[DISPUTED], n - wanted[DISPUTED])
    room = n - wanted.sum()
    wanted[[MISSED, MET]] = min(there[MISSED], max(room // 2, room - len(suspects)) // 2)
    looks = reports.one(Looks).some(wanted)
    looks = take(looks, np.argsort(sampling.draw_order(keys.hashes(looks.id), ORDER_SEED)))
    role = np.where(looks.role == TEST, TEST, GIVEN)  # any other is kept by the run
    return SecondLook(looks.id, role, int((there - wanted)[[DISPUTED, MISSED]].sum()))


def _scan(partitions: int, batches: Batches) -> Sends[Predicted]:
    for batch in batches:
        said = batch.select(batch.schema.names[1:]).to_struct_array()
        yield from keys.deal(Predicted(batch["id"], said), batch["id"], partitions)


def _offer(
    output: Output,
    names: pa.Array,
    is_open: bool,
    suspects: pa.Array,
    most: int,
    inbox: Inbox[Predicted | Merged | Disputed],
) -> Sends[Looks | Kinds]:
    """A test row that has had its second look gets no third, unless the two disagree."""
    if Merged not in inbox or Predicted not in inbox:
        return
    rows, given = inbox.joined(Predicted), inbox.joined(Merged)
    rows = take(rows, _is_in(rows.id, given.id))  # which hashes the labels, the fewer
    given = take(given, pc.index_in(rows.id, given.id).to_numpy())
    rows, given = take(rows, given.label >= 0), take(given, given.label >= 0)

    disputed = pa.concat_arrays([rows.id[:0], *(each.id for each in inbox.all(Disputed))])
    is_test = given.role == TEST
    is_first_look = is_test & (pc.list_value_length(given.earlier).to_numpy() == 0)
    said = dict(zip(output.compared, rows.said.flatten(), strict=True))
    agrees = output.agrees(said, names.take(given.label))
    kind = np.select(
        [
            _is_in(rows.id, disputed),
            ~is_test & ~_is_in(rows.id, suspects),
            is_first_look & agrees,
            is_first_look
            & (is_open | said["prediction"].is_valid().to_numpy(zero_copy_only=False)),
        ],
        [DISPUTED, UNDISPUTED, MET, MISSED],
        NONE,
    )
    looks = take(Looks(rows.id, kind, given.role), kind != NONE)
    yield send(0, Kinds(np.bincount(looks.kind, minlength=len(KINDS))))
    yield send(0, looks.some(np.full(len(KINDS), most)))


def _is_in(ids: pa.Array, others: pa.Array) -> Vector:
    return pc.is_in(ids, others).to_numpy(zero_copy_only=False)


def _gather(most: int, inbox: Inbox[Looks | Kinds]) -> Sends[Looks | Kinds]:
    yield to_driver(Kinds(np.sum([each.rows for each in inbox.all(Kinds)], axis=0)))
    yield to_driver(inbox.joined(Looks).some(np.full(len(KINDS), most)))
