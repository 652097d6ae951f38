"""The labels that a session has taken since its run was last saved.

Each call of `label` is one small file in the run's folder, which appears whole or not at all. So
a killed session loses nothing: the next command that goes on with the run takes them in.
"""

from collections.abc import Sequence
from hashlib import sha256

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations.notations import task_of_run
from sslspark.annotations.sources import Source
from sslspark.annotations.spelling import class_text
from sslspark.errors import InputError
from sslspark.inputs.folders import StoredRun
from sslspark.inputs.opening import Opener
from sslspark.store.format import SESSION_LABELS, LabelSource
from sslspark.store.location import Location

NAME = "a session"


def file_of(run: Location, number: int) -> Location:
    return run / SESSION_LABELS / f"{number:09}.arrow"


def as_bytes(entry: pa.Table) -> bytes:
    """An entry has a ledger's `id`, `label`, `role` and `fingerprint`."""
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), entry.schema) as writer:
        writer.write_table(entry)
    return sink.getvalue().to_pybytes()


def entries(run: Location) -> list[pa.Table]:
    """A run's stored entries, in order. One that was undone has no rows."""
    files = (run / SESSION_LABELS).children()
    return [_entry(file) for file in files if file.name.endswith(".arrow")]


def _entry(file: Location) -> pa.Table:
    try:
        return pa.ipc.open_stream(file.read()).read_all()
    except (pa.ArrowInvalid, OSError):
        raise InputError(
            f"the labels that a session took must be whole, but {file} is cut short or damaged. "
            "Copy it again, or delete it to go on without those labels."
        ) from None


def sources(
    opener: Opener, run: StoredRun, taken: Sequence[pa.Table] | None = None, same_graph: bool = True
) -> list[Source]:
    """One that follows the run's ledger, or none. By default the entries are the stored ones."""
    taken = entries(run.folder) if taken is None else taken
    if not any(map(len, taken)):
        return []
    lines = pa.concat_tables(taken).combine_chunks()
    code = pc.dictionary_encode(lines["id"].chunk(0)).indices.to_numpy()
    latest = lines.take(len(code) - 1 - np.unique(code[::-1], return_index=True)[1])
    digest = sha256(run.manifest.uid.encode() + as_bytes(latest)).hexdigest()[:16]
    if same_graph or not run.manifest.numbered:
        latest = latest.drop_columns("fingerprint")
    new = set(latest["label"].unique().to_pylist()) - {"", *map(class_text, run.manifest.classes)}
    return [
        Source(
            _name(run.folder),
            opener.table(latest, NAME),
            None,
            origins=[LabelSource(NAME, digest=digest, sheet=NAME)],
            new_classes=sorted(new),
            has_known_ids=same_graph,
            task=task_of_run(run.manifest),
        )
    ]


def refuse_dropping(out: Location, kept: Sequence[Source]) -> None:
    """A run may be replaced only by one that has taken in what its session left."""
    if all(source.name != _name(out) for source in kept) and (count := sum(map(len, entries(out)))):
        raise InputError(
            f"a fresh start must not lose labels, but this one would drop {count:,} that a session "
            f"gave {out} and did not save. Keep them with --labels {out}, or let them go with "
            "--discard-labels."
        )


def _name(run: Location) -> str:
    return f"the session on {run}"
