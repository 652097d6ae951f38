"""`evaluate`, `certify` and `check`: how good a run is."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from sslspark.annotations import ledger
from sslspark.annotations.gather import gather_beside
from sslspark.annotations.rows import TargetRows
from sslspark.annotations.sources import open_source
from sslspark.api.results import Predictions, Result
from sslspark.api.reviewing import working
from sslspark.api.runtimes import runtime_for
from sslspark.api.sources import require_run
from sslspark.api.stored import index_of
from sslspark.errors import InputError
from sslspark.inputs import objects
from sslspark.inputs.columns import names_in_a_file
from sslspark.inputs.folders import StoredRun, check_contents, whole
from sslspark.inputs.opening import open_written
from sslspark.runtime.base import Runtime
from sslspark.settings import ID, LABEL, MAX_UNREACHED, RISK, check_between
from sslspark.store import manifests
from sslspark.store.format import PredictionManifest, RunManifest, ScoredManifest
from sslspark.store.location import Location, PathLike
from sslspark.store.reading import consistent
from sslspark.tasks.catalogue import TASKS
from sslspark.tasks.truth import Truth

MOST_GROWTH = 0.05  # of the rows, that may have come since the test rows were drawn


@consistent
def evaluate(
    result: Result | Predictions | PathLike,
    truth: Any = None,
    *,
    truth_col: str | None = None,
    encoding: str | None = None,
    spark: Any = None,
    memory: int | str | None = None,
) -> dict[str, Any]:
    """Accuracy, macro F1, figures by class and by confidence, and each class's share of all rows.

    `truth` has ids and a column `truth`, or else the run's label column, as a filled-in sheet
    does. By default it is the run's test rows. Rows with a given label are left out. Rows with no
    prediction count as wrong, and so do lines that were passed over. Intervals are 95% ones, and
    only a random sample gives fair figures: `suggest(random=True)` draws one.

    For tags it gives `micro_f1`, `macro_f1` and figures by tag, and for values `r2`, `mae` and the
    intervals' `coverage`.

    >>> sslspark.evaluate(result, truth_df)["accuracy"]
    1.0
    """
    runtime = runtime_for(result, truth, spark=spark, memory=memory)
    with _truth(runtime, result, truth, truth_col, encoding) as opened:
        return TASKS[opened.run.task].EVALUATOR.evaluate(opened)


@consistent
def certify(
    result: Result | Predictions | PathLike,
    truth: Any = None,
    *,
    accuracy: float,
    risk: float = RISK,
    truth_col: str | None = None,
    encoding: str | None = None,
    spark: Any = None,
    memory: int | str | None = None,
) -> dict[str, Any]:
    """The `threshold` of confidence from which this `accuracy` holds, except with this `risk`.

    The promise is about the `rows` that have status `predicted` and that confidence or more, which
    are a `share` of the predicted ones. If there is none, `threshold` is None, and `needed` is
    about how large a sample is likely to do, and `enough` how large a one is nearly sure to. Either
    is None if no size is. `truth` is as for `evaluate`, and must be random.
    For tags it is about each predicted tag whose score is that or more, and `rows` counts those.

    Angelopoulos, Bates, Candès, Jordan and Lei (2021).

    >>> sslspark.certify(result, truth_df, accuracy=0.95)["share"]
    1.0
    """
    accuracy, risk = check_between("accuracy", accuracy, 0, 1), check_between("risk", risk, 0, 1)
    runtime = runtime_for(result, truth, spark=spark, memory=memory)
    _, stored = _scored(runtime, result)
    evaluator = TASKS[stored.task].EVALUATOR
    if evaluator.WHY_NO_PROMISE:
        raise InputError(evaluator.WHY_NO_PROMISE)
    if truth is None and isinstance(stored, RunManifest):
        _require_current_tests(stored)
    with _truth(runtime, result, truth, truth_col, encoding) as opened:
        return evaluator.certify(opened, accuracy, risk)


@consistent
def check(
    result: Result | Predictions | PathLike,
    *,
    max_unreached: float = MAX_UNREACHED,
    spark: Any = None,
    memory: int | str | None = None,
) -> dict[str, Any]:
    """A gate for a pipeline: has all but a share `max_unreached` of the rows a prediction?

    It also fails a run that is sure of nothing, that is no better than chance on hidden labels, or
    that random rows show to be no better than its commonest class. It raises InputError if a file
    of the run or of its graph is missing or damaged.

    >>> sslspark.check(result)["passed"]
    True
    """
    if not isinstance(max_unreached, int | float) or not 0 <= max_unreached <= 1:
        raise InputError(
            f"--max-unreached must be a share from 0 to 1, but it is {max_unreached!r}."
        )
    runtime = runtime_for(result, spark=spark, memory=memory)
    folder, run = _scored(runtime, result)
    check_contents(runtime, folder, run)
    share = (run.unreached + run.invalid) / run.rows
    reached = (
        f"{share:.2%} of {run.rows:,} rows have no prediction, and {max_unreached:.2%} are allowed"
    )
    faults = [reached] if share > max_unreached else []
    faults += TASKS[run.task].EVALUATOR.faults(run)
    return {
        "passed": not faults,
        "reason": "; ".join(faults) or reached,
        "share": share,
        "max_unreached": max_unreached,
    }


def _require_current_tests(run: RunManifest) -> None:
    """Rows that were added later had no chance of being drawn."""
    then = min((each.rows for each in run.sources if each.is_test and each.rows), default=run.rows)
    if run.rows - then > MOST_GROWTH * run.rows:
        raise InputError(
            f"a promise needs a random sample of all the rows, but the run had {then:,} when its "
            f"test rows were given, and now has {run.rows:,}. Draw another by giving --random "
            "to `suggest`, and give it with --truth."
        )


@contextmanager
def _truth(
    runtime: Runtime, result: Any, truth: Any, truth_col: str | None, encoding: str | None
) -> Iterator[Truth]:
    folder, stored = _scored(runtime, result)
    run = StoredRun(runtime, folder, stored) if isinstance(stored, RunManifest) else None
    scored, in_order = open_written(runtime, folder), stored.runtime == runtime.NAME == "embedded"
    rows = TargetRows(scored, stored.id_col, None, stored.numbered, in_order, index_of(result))
    if run and stored.numbered:
        with suppress(InputError):  # the graph may be gone
            linked = TargetRows.of_graph(run.graph)
            rows = rows._replace(identity=linked.identity, unlisted=linked.unlisted)
    wanted = {
        "--id-col": names_in_a_file(stored.id_col, ID, scored.names),
        "--truth-col": [truth_col] if truth_col else ["truth", stored.label_col, LABEL],
    }
    with working(runtime, folder, "comparing with the truth", encoding) as opener:
        if truth is not None:
            source = replace(open_source(opener, truth, rows, wanted), is_test=True)
        elif run and (tests := ledger.test_sample(run, opener.scratch)):
            source = replace(tests, name="the run's test sample")
        else:
            raise InputError(
                "measuring needs true labels, but none are given, and there are no test rows. Fill "
                "in a sheet from `suggest` with --random, and give it with --truth."
            )
        labels = gather_beside(opener.runtime, rows, source, stored, scored)
        yield Truth(opener.runtime, scored, stored, labels, source)


def _scored(runtime: Runtime, result: Any) -> tuple[Location, ScoredManifest]:
    if isinstance(result, Predictions):
        return result.open_folder, result.facts
    if objects.is_path(result):
        folder = runtime.locate(result)
        if predictions := manifests.find(PredictionManifest, folder):
            return folder, whole(predictions, folder)
    run = require_run(runtime, result)
    return run.folder, run.manifest
