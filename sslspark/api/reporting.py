"""`report`: one page about a run."""

from collections.abc import Iterator
from typing import Any

from sslspark import page
from sslspark.api.advice import USUAL_ACCURACY, Voice, new_sheet
from sslspark.api.judging import evaluate
from sslspark.api.results import Result
from sslspark.api.reviewing import working
from sslspark.api.runtimes import runtime_for
from sslspark.api.sources import require_predictions
from sslspark.api.summaries import FEW_LABELS
from sslspark.inputs import objects
from sslspark.review.report import contents
from sslspark.review.sheet import Form
from sslspark.store.format import RunManifest
from sslspark.store.location import PathLike
from sslspark.store.reading import confirm, consistent
from sslspark.tasks.catalogue import TASKS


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
    voice = Voice(str(result) if objects.is_path(result) else None)
    is_measured = bool(measured and measured["looks_random"])
    advice = {"advice": list(_advice(run.manifest, voice, is_measured))}
    with working(runtime, run.folder, "drawing the report") as opener:
        content = page.report(contents(opener.runtime, run, measured) | advice)
    confirm()
    file.write(content)
    return str(file)


def _advice(run: RunManifest, voice: Voice, is_measured: bool) -> Iterator[dict[str, Any]]:
    """What to do next, the most pressing first. A step may name classes, and have a command."""
    evaluator, more = TASKS[run.task].EVALUATOR, voice.call("suggest", new_sheet("batch"))
    for fault in evaluator.faults(run):
        yield {"text": f"{fault[0].upper()}{fault[1:]}."}
    if run.invalid:
        yield {"text": f"Mend the {run.invalid:,} rows whose features cannot be used."}
    if run.unreached:
        text = f"No label reaches {run.unreached:,} rows. This picks among them:"
        yield {"text": text, "command": more}
    if run.classes_without_labels:
        text = "Find an example of each of these, since no row can get a class that has no label:"
        yield {"text": text, "names": list(map(str, run.classes_without_labels))}
    counts = dict(zip(run.classes, run.label_counts, strict=True))
    if scarce := sorted((n for n in counts if counts[n] < FEW_LABELS), key=counts.__getitem__):
        yield {
            "text": f"Label more of these, which have fewer than {FEW_LABELS} labels each:",
            "names": list(map(str, scarce)),
            "command": voice.call("suggest", new_sheet("found"), find=scarce[0]),
        }
    if not (run.unreached or (run.stability and run.stability.is_settled)):
        yield {"text": "More labels may still help. This picks the best rows:", "command": more}
    if run.on_hidden or (run.held_out and run.held_out.confusions):
        text = "Look for mistakes in the given labels:"
        yield {"text": text, "command": voice.call("audit", new_sheet("fixes"))}
    if not is_measured:
        text = "Before you rely on the result, label a random sample. Only that measures it fairly:"
        yield {"text": text, "command": voice.draw()}
    elif run.test_labels and not evaluator.WHY_NO_PROMISE:
        text = "See of which rows an accuracy can be promised:"
        yield {"text": text, "command": voice.call("certify", accuracy=USUAL_ACCURACY)}
