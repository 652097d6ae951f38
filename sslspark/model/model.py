"""The one object that every command opens: a graph, its labels, and the task that they set."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf
from typing import NamedTuple, Self

from sslspark.annotations import classes, guesses, ledger
from sslspark.annotations.gather import gather
from sslspark.annotations.guesses import Guessed
from sslspark.annotations.labels import Labels
from sslspark.annotations.rows import TargetRows
from sslspark.annotations.sources import Source
from sslspark.encoder import text
from sslspark.errors import InputError, as_typed
from sslspark.evidence import smoothing, texts
from sslspark.evidence.plan import Plan
from sslspark.field.operator import Operator
from sslspark.graph import mixture
from sslspark.inputs.columns import find
from sslspark.inputs.folders import StoredGraph, StoredRun
from sslspark.inputs.opening import Opener
from sslspark.model import fitting, placing, restart
from sslspark.model.fitting import Earlier, Fit
from sslspark.model.placing import Ledger, PageRows, Placing, RowCount
from sslspark.runtime.base import Facts, Messages, Runtime, total
from sslspark.settings import LABEL, LabelSettings, Options, SolveSettings
from sslspark.store.format import Adjacency, Calibration, Packed, Points
from sslspark.tasks.base import Names, Output, Task
from sslspark.tasks.catalogue import TASKS
from sslspark.tasks.classes.names import as_words

log = logging.getLogger(__name__)


class Decided(NamedTuple):
    """Each page's Top and PageRows, all that the run is to store, and how the fit went."""

    messages: Messages
    fit: Fit
    rows: RowCount


@dataclass(frozen=True)
class Model:
    """A graph and its labels. It holds no rows, edges or scores, so it serves at any size.

    A command that changes a run makes one with the new labels or the grown graph, and publishes
    its `fit`. One that only reads has it `compute` something else.
    """

    runtime: Runtime
    graph: StoredGraph
    labels: Labels
    options: Options
    label_source: str | None = None  # the graph's column that the labels began from
    run: StoredRun | None = None  # that it goes on from
    moves: Messages | None = None  # where that run's vertices are now, if the graph has grown
    engine: type[Operator] = Operator
    edge_share: float = mixture.HIGH_SHARE  # of the user's own edges, beside features
    ignores_edges: bool = False  # even for smoothing the features

    @classmethod
    def open(
        cls,
        opener: Opener,
        graph: StoredGraph,
        run: StoredRun | None,
        given: Options,
        unsaved: Sequence[Source] = (),
    ) -> Self:
        """Read a run's labels and options or, with no run, any labels in the graph's own column.

        Those that a session has left `unsaved` come last.
        """
        rows = TargetRows.of_graph(graph)
        if run:
            options, column = given.over(run.options), run.manifest.label_source
            sources = [ledger.of_run(run, opener.scratch, same_graph=True)]
        else:
            options = given.over(graph.manifest.settings)
            column = find(rows.table.names, options.get("label_col", LABEL))
            sources = [Source.in_column(rows, column)] if column else []
        settings, guessed = options.settings(LabelSettings), guesses.of_run(run) if run else []
        sources, is_open = [*sources, *unsaved], options.get("open", False)
        labels = gather(opener.runtime, rows, sources, settings, None, False, guessed, is_open)
        share = run.manifest.edge_share if run else mixture.HIGH_SHARE
        return cls(opener.runtime, graph, labels, options, column, run, edge_share=share)

    def by_features_alone(self) -> Self:
        """As if the user had given no edges. No earlier scores serve it."""
        return replace(self, run=None, edge_share=0.0, ignores_edges=True)

    @cached_property
    def plan(self) -> Plan:
        task, classes = TASKS[self.labels.task], len(self.labels.classes)
        return plan_of(self.graph, task, classes, self.options, self.edge_share, self.ignores_edges)

    @cached_property
    def task(self) -> Task:
        return TASKS[self.labels.task].of(self.plan, self.labels, self.graph)

    @property
    def informed_task(self) -> Task:
        """The task with its classes' or tags' names embedded, which takes a sentence model."""
        return replace(self.task, names=self._names())

    def output(self, calibration: Calibration, probabilities: bool = False) -> Output:
        labels, settings = self.labels, vars(self.plan.settings)
        output = TASKS[labels.task].OUTPUT
        return output.of(labels.placed, labels.classes, calibration, settings, probabilities)

    def stored(self, *kinds: type) -> Messages:
        """Some of the graph's messages. Its Adjacency is the one that the labels spread over."""
        runtime, graph = self.runtime, self.graph
        return total(
            [
                mixture.load(runtime, graph, self.edge_share)
                if kind is Adjacency
                else graph.load(runtime, kind)
                for kind in kinds
            ]
        )

    def evidence(self) -> tuple[Task, Messages]:
        """What a fit needs: its task, the Adjacency, and the rows in each form that is read."""
        plan, task = self.plan, self.informed_task
        found = self.stored(Adjacency)
        if plan.reads_features or task.names or self.ignores_edges:
            found += self.stored(Points)
        if plan.reads_features and plan.has_edges:
            # Every row has features, so a wrong edge is only one term of their mean.
            over = replace(self, edge_share=mixture.HIGH_SHARE)
            edges = found if over.edge_share == self.edge_share else over.stored(Adjacency)
            graph = edges.only(Adjacency) + found.only(Points)
            found += smoothing.smoothed(self.runtime, over.plan, graph)
        if plan.reads_features and plan.has_text:
            found += texts.by_shard(self.runtime, self.graph)
        return task, found

    @property
    def rests_on_names(self) -> bool:
        """Whether some class has no label or guess, and is known by its name alone."""
        return not (all(self.labels.counts) or self.labels.guess_sources)

    def _names(self) -> Names | None:
        """The classes' names as vectors, where the rows are text and names can help.

        They join a user's own guesses only once labels can show which to believe.
        """
        labels, encoding = self.labels, self.graph.manifest.encoding
        is_wanted = self.rests_on_names or (self.plan.blends and any(labels.counts))
        if not (
            encoding.model and is_wanted and labels.kind == classes.TEXT and self.plan.columns > 1
        ):
            return None
        try:
            vectors = text.embed(encoding.model, list(map(as_words, labels.classes)))
        except InputError as error:
            if self.rests_on_names:
                raise
            log.warning("the classes' names are not used: %s", as_typed(error))
            return None
        return Names(vectors, encoding.text_span)

    def compute(
        self,
        algorithm: Callable[[Placing, Runtime, Messages], tuple[Messages, Facts]],
        size: float,
        kind: type[Facts],
        *inputs: Messages,
        name: str = "compute",
    ) -> tuple[Messages, Facts]:
        """Run an algorithm that needs about `size` bytes on its `inputs`, and on what it places."""
        runtime, graph, labels = self.runtime, self.graph, self.labels
        vertices = placing.scan_vertices(runtime, graph, labels.partitions)
        work = partial(algorithm, Placing.of(self.plan, graph, labels))
        size += placing.BYTES_PER_ROW * graph.manifest.rows
        return runtime.run(work, total([vertices, labels.messages, *inputs]), name, size, kind)

    def fit(self) -> Decided:
        """Fit and decide every row, from the earlier run's scores and Fitted where they serve."""
        plan, run, labels, earlier = self.plan, self.run, self.labels, Earlier()
        task, evidence = self.evidence()
        inputs = [evidence]
        if run and self.engine is Operator and (rounds := restart.start_rounds(run, plan, labels)):
            inputs.append(restart.start(self.runtime, run, plan, labels.classes, self.moves))
            earlier = earlier._replace(start_rounds=rounds)
        if run and self.moves and restart.can_keep_fitted(run, task, labels):
            inputs.append(self.runtime.load(run.folder, Packed))
            earlier = earlier._replace(has_fitted=True)
        work = partial(_fit, partial(fitting.fit, task, self.engine, earlier), self.ignores_edges)
        size = fitting.working_bytes(task) if self.engine is Operator else inf
        messages, facts = self.compute(work, size, tuple[Fit, RowCount], *inputs, name="solve")
        return Decided(messages, *facts)


def plan_of(
    graph: StoredGraph,
    task: type[Task],
    classes: int,
    options: Options,
    edge_share: float,
    ignores_edges: bool = False,
) -> Plan:
    stored = graph.manifest
    return Plan(
        mixture.layout(stored, edge_share),
        task.columns(classes),
        options.settings(SolveSettings),
        stored.dimensions,
        has_edges=bool(stored.own_edges) and not ignores_edges,
        edge_share=edge_share if stored.own_edges else 0.0,
        is_table=stored.is_table,
        numbers=stored.number_places if stored.is_table else (),
        has_text=bool(stored.encoding.text_cols),
        columns_compete=task.COLUMNS_COMPETE,
    )


def _fit(
    fit: Callable, merges_copies: bool, how: Placing, runtime: Runtime, messages: Messages
) -> tuple[Messages, tuple[Fit, RowCount]]:
    placed, rows = placing.place(runtime, how, messages)
    labels = placed
    if merges_copies:
        labels = placing.with_copies_merged(runtime, how.plan, messages + placed)
    decided, facts = fit(runtime, messages + labels)
    return decided + placed.only(PageRows, Ledger, Guessed), (facts, rows)
