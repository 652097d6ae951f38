"""From the rows that were dealt to a shard to its index, with one point for each clump."""

from dataclasses import dataclass

import numpy as np

from sslspark.graph import recall, twins
from sslspark.graph.adjacency import Members, ShardSize
from sslspark.graph.points import Invalid
from sslspark.graph.recall import Probes
from sslspark.graph.shards import Dealt, ShardMap
from sslspark.graph.twins import Calls, Pending
from sslspark.maths import clumps
from sslspark.maths.arrays import Matrix, Vector
from sslspark.maths.copies import distinct_rows
from sslspark.maths.index import Index
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, stack, to_driver
from sslspark.store.format import Landmarks, Points


@dataclass(frozen=True)
class Settling:
    """`jump` is the radius of clumps that the survey saw, and `rows` counts the valid ones."""

    shard_map: ShardMap
    jump: float
    shards: int
    k: int
    rows: int
    probing: bool = True

    def run(self, runtime: Runtime, dealt: Messages) -> tuple[Messages, Inbox]:
        """Points, Landmarks, Members and Invalid, with reports of sizes, landmarks and probes.

        A shard that is given Points and Members beside its Dealt rows adds to them.
        """
        settled, reports = runtime.save(runtime.step(self._settle, self.shards, dealt), "shards")
        if Pending not in reports:
            return settled, reports
        found = runtime.step(twins.answer, self.shards, settled)
        found, answers = runtime.save(found, "twins")
        if Pending not in answers:
            return settled, reports
        members = settled.only(Members)
        for _ in range(twins.HOPS):
            members = runtime.step(twins.hand_over, self.shards, found + members)
        joined = runtime.step(self._rejoin, self.shards, members + settled.only(Points))
        joined, reports = runtime.save(joined, "joined")
        return joined + settled.only(Invalid), reports

    def _settle(
        self, inbox: Inbox[Dealt | Invalid | Points | Members]
    ) -> Sends[Points | Landmarks | Members | ShardSize | Probes | Invalid | Calls | Pending]:
        if Invalid in inbox:
            yield send(inbox.partition, inbox.joined(Invalid))
        if Dealt in inbox:
            merged, members = self._grown(inbox) if Points in inbox else self._built(inbox)
            members = members.at(merged.place[members.point])
            yield from self._settled(inbox.partition, merged.points, members)
            yield from twins.call(self.shard_map, inbox.partition, merged)
        elif Points in inbox:
            yield from self._settled(inbox.partition, Index(*inbox.one(Points)), inbox.one(Members))

    def _built(self, inbox: Inbox[Dealt]) -> tuple[clumps.Clumped, Members]:
        X, distinct, members = _arrivals(inbox)
        index, order = Index.build(X, self.k + 1, distinct)
        position = np.empty(len(X), np.int64)
        position[order] = np.arange(len(order))
        del X
        merged = clumps.merge(index, np.ones(len(order)), self.k + 1, self.jump)
        return merged, members._replace(point=position[distinct][members.point])

    def _grown(self, inbox: Inbox[Dealt | Points | Members]) -> tuple[clumps.Clumped, Members]:
        (X, distinct, arrivals), members = _arrivals(inbox), inbox.one(Members)
        index, stored, new = Index(*inbox.one(Points)).with_points(X[distinct], self.k + 1)
        rows = np.ones(len(index.points))
        rows[stored] = np.bincount(members.point)
        is_new = np.ones(len(index.points), bool)
        is_new[stored] = False
        both = [
            members._replace(point=stored[members.point]),
            arrivals._replace(point=new[arrivals.point]),
        ]
        return clumps.merge(index, rows, self.k + 1, self.jump, is_new), stack(both)

    def _rejoin(
        self, inbox: Inbox[Points | Members]
    ) -> Sends[Points | Landmarks | Members | ShardSize | Probes]:
        if Members in inbox:
            yield from self._settled(inbox.partition, *twins.rejoined(self.k + 1, inbox))

    def _settled(
        self, shard: int, index: Index, members: Members
    ) -> Sends[Points | Landmarks | Members | ShardSize | Probes]:
        landmarks = self.shard_map.of_shard(shard)
        yield from (send(shard, body) for body in (Points(*index), landmarks, members))
        yield to_driver(landmarks)
        yield to_driver(ShardSize(len(index.points)))
        if self.probing:
            share = len(members.point) / self.rows
            yield to_driver(recall.own_probes(index, self.shard_map, shard, self.k, share))


def _arrivals(inbox: Inbox[Dealt]) -> tuple[Matrix, Vector, Members]:
    """All points, the distinct ones in order of content, and which of those each row has."""
    pieces, arrived = inbox.all(Dealt), inbox.joined(Dealt)
    offsets = np.cumsum([0, *(len(piece.X) for piece in pieces[:-1])])
    point: Vector = arrived.point + np.repeat(offsets, [len(piece.id) for piece in pieces])
    first, copy_of = distinct_rows(arrived.X)
    members = Members(arrived.id, copy_of[point], arrived.fingerprint, arrived.former)
    return arrived.X, first, members
