"""What partitions send one another.

A message's body is a NamedTuple, and its type is how a step asks for it. A field holds a NumPy
array, an Arrow array, a number, a string or None.

A step's signature says which types it reads and which it sends:

    def _degrees(inbox: Inbox[Adjacency]) -> Sends[Degrees | EdgeReport]: ...

mypy holds it to what it sends, and a runtime delivers only what it reads.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar, get_args

import numpy as np
import pyarrow as pa

from sslspark.maths.arrays import Vector, groups, owner

Body = TypeVar("Body", bound=tuple)
Sent = TypeVar("Sent", bound=tuple, covariant=True)  # a type of body, or a union of them
Read = TypeVar("Read", bound=tuple, contravariant=True)  # likewise

DRIVER = -1


class Message(NamedTuple, Generic[Sent]):
    to: int
    tag: str  # the name of the body's type
    body: Sent
    sender: int = 0  # filled in by the runtime


Sends: TypeAlias = Iterator[Message[Body]]


def send(to: int, body: Body) -> Message[Body]:
    return Message(int(to), type(body).__name__, body)


def to_driver(body: Body) -> Message[Body]:
    """A report. Its size must not depend on the number of rows."""
    return send(DRIVER, body)


def scatter(to: Vector, body: Body) -> Sends[Body]:
    """Send row i of a body to partition `to[i]`, in one message for each partition."""
    for partition, these in groups(to):
        yield send(partition, take(body, these))


def to_owners(starts: Vector | list[int], body: Body) -> Sends[Body]:
    """Send each of a body's rows to the range that holds its first field, a vertex."""
    return scatter(owner(np.asarray(starts), body[0]), body)


class Inbox(Generic[Read]):
    """The messages for one partition, by type and then in order of sender."""

    def __init__(self, partition: int, messages: Iterable[Message]) -> None:
        self.partition = partition
        self._by_tag: dict[str, list[Message]] = defaultdict(list)
        for each in sorted(messages, key=lambda each: each.sender):
            self._by_tag[each.tag].append(each)

    def __contains__(self, kind: type) -> bool:
        return bool(self._by_tag[kind.__name__])

    def by_sender(self, kind: type[Body]) -> list[tuple[int, Body]]:
        return [(each.sender, kind(*each.body)) for each in self._by_tag[kind.__name__]]

    def all(self, kind: type[Body]) -> list[Body]:
        return [body for _, body in self.by_sender(kind)]

    def one(self, kind: type[Body]) -> Body:
        (body,) = self.all(kind)
        return body

    def joined(self, kind: type[Body]) -> Body:
        """One body with the rows of all the messages of this type. There must be one."""
        return stack(self.all(kind))


def read_by(step: Callable) -> tuple[type, ...] | None:
    """The types in the Inbox that is a step's last parameter. None if it takes any."""
    *_, inbox = inspect.signature(step).parameters.values()
    return _named_in(inbox.annotation)


def sent_by(step: Callable) -> tuple[type, ...] | None:
    """The types that a step Sends. None if they may be any."""
    messages = get_args(inspect.signature(step).return_annotation)
    return _named_in(messages[0]) if messages else None


def _named_in(annotation: Any) -> tuple[type, ...] | None:
    (union,) = get_args(annotation) or [Any]
    return None if union is Any else get_args(union) or (union,)


def stack(bodies: list[Body]) -> Body:
    return type(bodies[0])(*map(concatenate, zip(*bodies, strict=True)))


def summed(bodies: list[Body]) -> Body:
    """Field by field, of bodies that hold counts."""
    sums: list[Any] = [sum(field) for field in zip(*bodies, strict=True)]
    return type(bodies[0])(*sums)


def take(body: Body, rows: Any) -> Body:
    """Some rows of a body whose fields are all as long as one another, or None."""
    return type(body)(*(rows_of(field, rows) for field in body))


def rows_of(field: Any, rows: Any) -> Any:
    if isinstance(field, pa.Array) and isinstance(rows, np.ndarray):
        return field.filter(rows) if rows.dtype == bool else field.take(rows)
    if isinstance(field, np.ndarray) and isinstance(rows, np.ndarray) and rows.dtype.kind == "i":
        # `take` is quicker on short rows, but first copies all of an array that has gaps.
        return field.take(rows, axis=0) if field.flags.c_contiguous else field[rows]
    return None if field is None else field[rows]


def concatenate(fields: Sequence) -> Any:
    if fields[0] is None:
        return None
    if isinstance(fields[0], pa.Array):
        return pa.concat_arrays(fields) if len(fields) > 1 else fields[0]
    return np.concatenate([np.atleast_1d(field) for field in fields])
