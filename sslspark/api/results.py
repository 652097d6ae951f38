"""The scored rows of a propagation, and of new rows."""

from functools import cached_property
from typing import Any

import pyarrow as pa
from msgspec import structs

from sslspark import notebook
from sslspark.annotations import journal, ledger
from sslspark.annotations.gather import gather
from sslspark.annotations.rows import TargetRows
from sslspark.api import advice, summaries
from sslspark.api.graphs import Graph
from sslspark.api.runtimes import runtime_for
from sslspark.api.stored import Stored
from sslspark.inputs import upgrade
from sslspark.inputs.folders import StoredRun
from sslspark.inputs.opening import open_written
from sslspark.model.writing import link_to
from sslspark.runtime.base import Runtime
from sslspark.settings import LabelSettings
from sslspark.store import manifests
from sslspark.store.format import INNER_GRAPH, PredictionManifest, RunManifest
from sslspark.store.location import PathLike
from sslspark.store.publish import Destination
from sslspark.store.reading import consistent


class Scored(Stored):
    @cached_property
    @consistent
    def scored(self) -> Any:
        """The input's columns and then the decisions: an Arrow table, or on Spark a DataFrame.

        >>> result.scored.column_names[-1]
        'novelty'
        """
        return self._frame(open_written(self.runtime, self.open_folder))

    @consistent
    def to_arrow(self) -> pa.Table:
        """All the rows, in this process. Off Spark they are in the input's order.

        >>> len(result.to_arrow()) == len(df)
        True
        """
        return self.runtime.to_arrow(open_written(self.runtime, self.open_folder))

    def to_pandas(self) -> Any:
        """As `to_arrow`. Rows that came as a pandas frame have its index, and its order.

        >>> labelled = df.assign(said=result.to_pandas()["prediction"])
        """
        rows = self.to_arrow()
        return self.index.frame(rows, self.facts.id_col) if self.index else rows.to_pandas()

    @property
    def classes(self) -> list[Any]:
        """The classes or the tags, in the order of `probabilities`.

        >>> result.classes
        [0, 1, 2]
        """
        return list(self.facts.classes)

    @property
    def summary(self) -> str:
        """What the command says when it is done. A notebook shows it.

        >>> print(result.summary)  # doctest: +ELLIPSIS
        90 rows...
        """
        voice = advice.Voice()
        return "\n".join(
            [*summaries.scored(self.facts, voice), *advice.next_steps(self.facts, voice)]
        )

    def _repr_html_(self) -> str:
        return notebook.text(self.summary)


class Result(Scored):
    """Every row with its prediction. `manifest` is what `_run.json` holds.

    >>> with sslspark.propagate(graph) as result:
    ...     result.manifest["classes"]
    [0, 1, 2]
    """

    KIND = RunManifest

    @cached_property
    def graph(self) -> Graph:
        """The graph that the labels were spread over.

        >>> result.graph.edges == graph.edges
        True
        """
        return Graph(self.runtime, self.opened(self.runtime).graph.folder, index=self.index)

    @property
    @consistent
    def labels(self) -> pa.Table:
        """The id and the label of each row that has a given one, in this process.

        >>> result.labels.column_names
        ['id', 'label']
        """
        names = [self.facts.id_col, self.facts.label_col]
        rows = open_written(self.runtime, self.open_folder).only([*names, "status"])
        return self.runtime.to_arrow(rows.where_in("status", pa.array(["labeled"]))).select(names)

    def opened(self, runtime: Runtime) -> StoredRun:
        return StoredRun(runtime, self.open_folder, self.facts)

    @consistent
    def write(self, path: PathLike, overwrite: bool = False, discard_labels: bool = False) -> None:
        """Publish a folder, as the commands do: whole or not at all, and losing no labels.

        The graph goes along if it would otherwise be lost. One stored elsewhere stays there.

        >>> result.write("out", overwrite=True)
        """
        runtime = runtime_for(self, path)
        run = self.opened(runtime)
        with Destination(runtime.locate(path), RunManifest, overwrite, upgrade.manifest) as to:
            to.begin()
            runtime = runtime.within(to.scratch)
            rows = TargetRows.of_graph(run.graph)
            if not discard_labels and to.out != run.folder:
                journal.refuse_dropping(to.out, [])
            if not discard_labels and (replaced := ledger.of_replaced(runtime, to, rows)):
                own = ledger.of_run(self.opened(runtime), to.scratch, same_graph=True)
                gather(runtime, rows, [own], LabelSettings(), replaced)
            runtime.copy(run.folder, to.staged)
            link = link_to(run.graph, to)
            if link.path == INNER_GRAPH and not (to.staged / INNER_GRAPH).exists():
                runtime.copy(run.graph.folder, to.staged / INNER_GRAPH)
            manifests.write(structs.replace(self.facts, graph=link), to.staged)
            to.publish()


class Predictions(Scored):
    """New rows with their predictions.

    >>> with sslspark.predict(result, new_df) as predictions:
    ...     predictions.write("new_out")
    """

    KIND = PredictionManifest
