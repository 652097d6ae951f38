"""Go on from an earlier run's scores and findings, which are nearly right after a small change."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sslspark.graph.relink import Moves
from sslspark.inputs.folders import StoredRun
from sslspark.labels.gather import Labels
from sslspark.maths.arrays import Vector
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Message, take
from sslspark.settings import Options, SolveSettings
from sslspark.solve.blocks import Start
from sslspark.solve.plan import Plan
from sslspark.solve.seeds import to_shards
from sslspark.solve.spread import Job
from sslspark.store.format import FORMAT_VERSION, Basis, Field, Layout

MOST_GROWTH = 1.1  # of the vertices, since the findings were made


class Earlier(NamedTuple):
    """A run, and where its vertices are now if its graph has grown."""

    run: StoredRun
    moves: Messages | None = None

    def suits(self, job: Job, classes: list[Any]) -> bool:
        stored = self.run.manifest
        is_alike = stored.settings["alpha"] == job.alpha and set(stored.classes) <= set(classes)
        return bool(stored.cold_rounds) and job.restarts and is_alike

    def basis_for(self, plan: Plan, labels: Labels, settings: SolveSettings) -> Basis | None:
        """That of the run's findings, if all that has happened since is that a few rows came."""
        run, basis = self.run, self.run.basis
        if not (self.moves and basis and plan.can_keep_findings):
            return None
        before = Options(run.options | {"blocks": settings.blocks}).settings(SolveSettings)
        is_alike = (
            (run.manifest.classes, basis.labels) == (labels.classes, labels.digest)
            and before == settings
            and run.graph.manifest.format_version == FORMAT_VERSION
            and plan.job.layout.vertices <= MOST_GROWTH * basis.vertices
        )
        return basis if is_alike else None

    def start(self, runtime: Runtime, job: Job, classes: list[Any]) -> Messages:
        """A Start for each shard of the job's graph."""
        stored, before = self.run.manifest, self.run.graph.manifest.layout
        field = runtime.load(self.run.folder, Field)
        field = runtime.step(partial(_to_shards, before), stored.pages, field)
        columns = np.array([classes.index(name) for name in stored.classes])
        unit = np.sqrt(job.layout.most_degree / before.most_degree)  # G is F / √(d / most_degree)
        work = partial(_moved, job, columns, unit)
        field = field + self.moves if self.moves else field
        return runtime.step(work, before.shards, field).only(Start)


def _to_shards(layout: Layout, inbox: Inbox) -> Iterator[Message]:
    return to_shards(layout, inbox.one(Field))


def _moved(job: Job, columns: Vector, unit: float, inbox: Inbox) -> Iterator[Message]:
    field = inbox.joined(Field)
    G = np.zeros((len(field.vertex), job.classes), np.float32)
    G[:, columns] = field.G * unit
    start = Start(field.vertex, G)
    if Moves in inbox:
        moves = inbox.joined(Moves)
        start = take(start, np.searchsorted(field.vertex, moves.old))._replace(vertex=moves.new)
    return to_shards(job.layout, start)
