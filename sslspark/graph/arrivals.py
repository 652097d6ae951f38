"""Sort the rows that are added to a graph into new ones and ones that it has already."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.errors import InputError
from sslspark.graph import points
from sslspark.graph.adjacency import NO_FINGERPRINT, NO_VERTEX, Members
from sslspark.graph.points import Ids, Invalid, Repeated, Scanned
from sslspark.graph.shards import ShardMap
from sslspark.inputs.ids import shown
from sslspark.inputs.vectors import without_negative_zero
from sslspark.maths.arrays import Matrix, Vector, owner
from sslspark.runtime import keys
from sslspark.runtime.base import Batches
from sslspark.runtime.messages import Inbox, Sends, scatter, send, stack, take, to_driver
from sslspark.store.format import FINGERPRINT, VERTEX, Points

ROUNDING = 1e-6  # of a row's length: the same features may have been saved in another precision


class StoredRows(NamedTuple):
    """Rows of `vertices/`."""

    id: pa.Array
    vertex: Vector
    fingerprint: Vector


class Claims(NamedTuple):
    """Rows with a known id and another fingerprint, which must lie at that id's vertex."""

    id: pa.Array
    vertex: Vector
    X: Matrix


class Arrived(NamedTuple):
    """A partition's count of known rows, and of the new valid rows bound for each shard."""

    known: int
    shard: Vector
    rows: Vector


class Changed(NamedTuple):
    id: str


def scan_stored(id_type: pa.DataType, partitions: int, batches: Batches) -> Sends[StoredRows]:
    for batch in batches:
        has_prints = FINGERPRINT in batch.schema.names
        prints = batch[FINGERPRINT] if has_prints else pa.nulls(len(batch), pa.int64())
        ids, vertex = batch["id"].cast(id_type), batch[VERTEX].fill_null(NO_VERTEX).to_numpy()
        rows = StoredRows(ids, vertex, prints.fill_null(NO_FINGERPRINT).to_numpy())
        yield from keys.deal(rows, ids, partitions)


def deal_new(
    shard_map: ShardMap, id_type: pa.DataType, partitions: int, inbox: Inbox[Scanned | Invalid]
) -> Sends[Scanned | Invalid | Ids]:
    """One scanned message, in the stored types, to where the stored rows with its ids are."""
    rows = points.checked(inbox, shard_map.landmarks.shape[1])
    rows = rows._replace(id=rows.id.cast(id_type))
    if isinstance(rows, Scanned):
        kind = np.finfo(shard_map.landmarks.dtype)
        with np.errstate(over="ignore"):
            X = rows.X.astype(kind.dtype).clip(kind.min, kind.max)
        rows = rows._replace(X=without_negative_zero(X))
    yield from keys.deal(rows, rows.id, partitions)
    yield from points.deal_ids(rows.id, partitions)


def match(
    shard_map: ShardMap,
    id_type: pa.DataType,
    starts: Vector,
    inbox: Inbox[StoredRows | Scanned | Invalid | Ids],
) -> Sends[StoredRows | Claims | Scanned | Invalid | Repeated | Changed | Arrived]:
    """Stored rows and Claims go to their shards. New rows, and all invalid ones, stay here."""
    yield from points.repeated_id(inbox)
    no_ids = pa.array([], id_type)
    none = StoredRows(no_ids, np.empty(0, np.int32), np.empty(0, np.int64))
    stored = stack([none, *inbox.all(StoredRows)])
    is_valid = stored.vertex != NO_VERTEX
    yield from _to_shards(starts, take(stored, is_valid))

    invalid = stack([Invalid(no_ids), *inbox.all(Invalid)]).id
    place = _places(invalid, stored.id)
    known, homes = np.count_nonzero(place >= 0), np.empty(0, int)
    yield from _changed(invalid.filter(np.r_[is_valid, False][place]))
    if len(invalid := pa.concat_arrays([stored.id.filter(~is_valid), invalid.filter(place < 0)])):
        yield send(inbox.partition % (len(starts) - 1), Invalid(invalid))

    if Scanned in inbox:
        rows = inbox.joined(Scanned)
        place = _places(rows.id, stored.id)
        again, before = take(rows, place >= 0), take(stored, place[place >= 0])
        known, new = known + len(again.id), take(rows, place < 0)
        yield from _changed(again.id.filter(before.vertex == NO_VERTEX))
        differs = (again.fingerprint != before.fingerprint) & (before.vertex != NO_VERTEX)
        yield from _to_shards(starts, take(Claims(again.id, before.vertex, again.X), differs))
        if len(new.id):
            homes = shard_map.home(new.X)
            yield send(inbox.partition, new)
    yield to_driver(Arrived(int(known), *np.unique(homes, return_counts=True)))


def _places(ids: pa.Array, stored: pa.Array) -> Vector:
    """Where each id is among the stored ones, or −1. The few are hashed, and not the many."""
    entry = pc.index_in(stored, ids).fill_null(-1).to_numpy()
    place = np.full(len(ids), -1)
    place[entry[entry >= 0]] = np.flatnonzero(entry >= 0)
    return place


def _to_shards(starts: Vector, rows: StoredRows | Claims) -> Sends[StoredRows | Claims]:
    return scatter(owner(starts, rows.vertex), rows)


def _changed(ids: pa.Array) -> Sends[Changed]:
    if len(ids):
        yield to_driver(Changed(shown(ids)))


def stored_members(
    starts: Vector, offset: float, inbox: Inbox[Points | StoredRows | Claims]
) -> Sends[Members | Changed]:
    """A shard's Members, with its Claims checked. Scaling has moved the origin by `offset`."""
    X, first = inbox.one(Points).points, np.int32(starts[inbox.partition])
    for claims in inbox.all(Claims):
        own = X[claims.vertex - first].astype(np.float64)
        allowed = ROUNDING * (np.linalg.norm(own, axis=1) + offset)
        yield from _changed(claims.id.filter(np.linalg.norm(claims.X - own, axis=1) > allowed))
    rows = inbox.joined(StoredRows)
    members = Members(rows.id, rows.vertex, rows.fingerprint, rows.vertex)
    yield send(inbox.partition, members.at(rows.vertex - first))


def refuse_changes(reports: Inbox) -> None:
    for changed in reports.all(Changed):
        raise InputError(
            f"an id must keep its features, but the run has id {changed.id} with other ones. "
            "Give the new row an id of its own, or start afresh with `sslspark run`."
        )
