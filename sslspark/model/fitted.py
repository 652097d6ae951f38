"""What the hidden labels teach. A run stores it, for `audit` and for `add`.

To fit it afresh is much of a run's work. After some more rows, that would also draw the folds and
the sample again, and so change the class of a few percent of the rows for no gain.
"""

import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from sslspark.evidence.member import AXES, COLUMNS, Member, View
from sslspark.maths.arrays import Matrix, Vector
from sslspark.maths.linear import Projection
from sslspark.runtime.messages import Inbox
from sslspark.store.format import Packed
from sslspark.tasks.base import Task


class Models(NamedTuple):
    """The fitted members with their states. They score stored rows and new ones alike."""

    projection: Projection
    members: list[tuple[Member, Any]]
    used: set[str]  # the names of the scores that the read-out needs

    def reads(self, form: str) -> bool:
        return any(member.reads == form for member, _ in self.members)

    def scores(self, forms: Mapping[str, Any]) -> dict[str, Matrix]:
        """From some rows in each form that is read, but for AXES."""
        forms = {**forms, AXES: self.projection(forms[COLUMNS])}
        scores: dict[str, Matrix] = {}
        for member, state in self.members:
            scores |= member.scores(state, View(Z=forms[str(member.reads)]))
        return {name: own for name, own in scores.items() if name in self.used}


class Fitted(NamedTuple):
    """A task's read-out, and the state of each member with a weight that reads features."""

    readout: Any
    projection: Projection | None
    states: dict[str, msgspec.Raw]  # packed, by the member's name

    @classmethod
    def read(cls, task: Task, inbox: Inbox[Packed]) -> "Fitted":
        kinds = tuple[task.READOUT, Projection | None, dict[str, msgspec.Raw]]  # type: ignore[name-defined]
        return cls(*unpack(inbox.one(Packed).data.data, kinds))

    def packed(self) -> Packed:
        return Packed(pack(self))

    def models(self, task: Task) -> Models | None:
        """None if no member that reads features has a weight."""
        if not self.projection:
            return None
        kept = (member for member in task.of_features if member.name in self.states)
        members = [(member, unpack(self.states[member.name], member.STATE)) for member in kept]
        return Models(self.projection, members, task.uses(self.readout))


def pack(value: Any) -> Vector:
    """As MessagePack. It may hold arrays."""
    return np.frombuffer(msgspec.msgpack.encode(value, enc_hook=_plain), np.uint8)


def unpack(data: Any, kind: Any) -> Any:
    return msgspec.msgpack.decode(data, type=kind, dec_hook=_array)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    np.save(file := io.BytesIO(), value, allow_pickle=False)
    return file.getbuffer()


def _array(_: type, data: bytes) -> Vector:
    return np.load(io.BytesIO(data))
