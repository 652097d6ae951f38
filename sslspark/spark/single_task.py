"""A whole algorithm within one Spark task, with its log and its outcome relayed to the driver."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

from sslspark.errors import InputError, NotConverged, as_typed
from sslspark.runtime import machine
from sslspark.runtime.base import Algorithm, Batches
from sslspark.runtime.embedded import EmbeddedMessages, EmbeddedRuntime
from sslspark.runtime.messages import Inbox, to_driver
from sslspark.spark.tasks import Outbox, received
from sslspark.store.local import LocalLocation
from sslspark.store.manifests import to_plain
from sslspark.threads import repeating

log = logging.getLogger("sslspark")

POLL_SECONDS = 0.2


class _Relay(logging.Handler):
    """Writes to a folder that the driver follows, or else keeps the lines until the task ends.

    Each line is a file, since a mounted object store cannot append.
    """

    def __init__(self, live: Path | None) -> None:
        super().__init__()
        self.live, self.numbers = live, count()
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        line = json.dumps([record.levelno, as_typed(record), getattr(record, "progress", None)])
        if self.live:
            LocalLocation(self.live / str(next(self.numbers))).write(line)
        else:
            self.lines.append(line)


class Outcome(NamedTuple):
    """JSON of the algorithm's facts or of its error, and of the lines that it logged."""

    json: str


def task(
    algorithm: Algorithm, cores: int, live: Path | None, outbox: Outbox, batches: Batches
) -> Batches:
    runtime = EmbeddedRuntime(cores=min(cores, machine.cores()))
    relay, result = _Relay(live), EmbeddedMessages([])
    log.setLevel(logging.DEBUG)
    log.addHandler(relay)
    try:
        messages, facts = algorithm(runtime, runtime.hold(received(batches)))
        assert isinstance(messages, EmbeddedMessages)
        result, outcome = messages, {"facts": to_plain(facts)}
    except (InputError, NotConverged) as error:  # a retry by Spark would only repeat these
        outcome = {"error": {"kind": type(error).__name__, "message": as_typed(error)}}
    finally:
        log.removeHandler(relay)
    report = to_driver(Outcome(json.dumps([outcome, relay.lines])))
    yield from outbox.rows(0, chain(result.opened(), [report]))


@contextmanager
def following(live: Path | None) -> Iterator[None]:
    """On the driver, log what the task writes to the folder, as it writes it."""
    if live is None:
        yield
        return
    LocalLocation(live).delete()  # an earlier try's
    number = 0

    def catch_up() -> None:
        nonlocal number
        while (file := live / str(number)).exists():
            _log_again([file.read_text()])
            number += 1

    try:
        with repeating(catch_up, POLL_SECONDS):
            yield
    finally:
        catch_up()


def facts_of(reports: Inbox) -> Any:
    """On the driver, return or raise as the algorithm did."""
    outcome, lines = json.loads(reports.one(Outcome).json)
    _log_again(lines)
    if error := outcome.get("error"):
        raise (InputError if error["kind"] == "InputError" else NotConverged)(error["message"])
    return outcome["facts"]


def _log_again(lines: list[str]) -> None:
    for level, message, progress in map(json.loads, lines):
        log.log(level, "%s", message, extra={"progress": progress})
