"""What the hidden labels teach. A run stores it, for `audit` and for `add`.

To fit it afresh is much of a run's work. After some more rows, that would also draw the folds and
the sample again, and so change the class of a few percent of the rows for no gain.
"""

import io
from typing import Any, NamedTuple

import msgspec
import numpy as np

from sslspark.evidence.member import Member
from sslspark.maths.arrays import Vector
from sslspark.maths.linear import Projection
from sslspark.runtime.messages import Inbox
from sslspark.store.format import Packed
from sslspark.tasks.base import Task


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

    def members(self, task: Task) -> list[tuple[Member, Any]]:
        """The members that were fitted and kept, each with its state."""
        fitted = (member for member in task.members if member.name in self.states)
        return [(member, unpack(self.states[member.name], member.STATE)) for member in fitted]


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
