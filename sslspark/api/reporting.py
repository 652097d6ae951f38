"""`report`: one page about a run."""

from typing import Any

from sslspark.api.judging import evaluate
from sslspark.api.results import Result
from sslspark.api.reviewing import working
from sslspark.api.runtimes import runtime_for
from sslspark.api.sources import require_predictions
from sslspark.review.report import page
from sslspark.review.sheet import Form
from sslspark.store.location import PathLike
from sslspark.store.reading import confirm, consistent


@consistent
def report(
    result: Result | PathLike,
    path: PathLike,
    *,
    truth: Any = None,
    truth_col: str | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
    spark: Any = None,
    memory: int | str | None = None,
) -> str:
    """Write one HTML file that needs no network: a map, the classes, and what to do next.

    It leads with what `evaluate` measures on `truth`, or else on any test rows that the run has.

    >>> file = sslspark.report(result, "page.html", truth=truth_df)
    """
    runtime = runtime_for(result, path, truth, spark=spark, memory=memory)
    run = require_predictions(runtime, result)
    file = Form.of(run.graph, run).new_file(runtime, path, overwrite)
    measured = None
    if truth is not None or run.manifest.test_labels:
        where = {"spark": getattr(runtime, "spark", None), "memory": memory}
        measured = evaluate(result, truth, truth_col=truth_col, encoding=encoding, **where)
    with working(runtime, run.folder, "drawing the report") as opener:
        content = page(opener.runtime, run, measured)
    confirm()
    file.write(content)
    return str(file)
