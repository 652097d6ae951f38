"""Each command: a call of the Python API, and what to say about it."""

import shlex
from typing import TYPE_CHECKING, Any, NamedTuple

import sslspark
from sslspark.errors import InputError

if TYPE_CHECKING:
    from sslspark.api.stored import Stored


class Reply(NamedTuple):
    """`lines` go to standard error, and `answer` or with --json `facts` to standard output."""

    facts: dict[str, Any]
    lines: list[str]
    answer: tuple[str, ...] = ()
    status: int = 0
    verbose: list[str] | None = None  # in place of `lines`


def demo(out: str | None = None, **options: Any) -> Reply:
    from sslspark.cli.demo import digits

    if options.pop("label", False):
        return _demo_in_a_browser(out, **options)
    if options.keys() & {"port", "no_browser"}:
        raise InputError("--port and --no-browser are for the page. Add --label to open it.")
    where = {name: options.get(name) for name in ("spark", "memory")}
    rows = digits()
    with sslspark.run(rows, out, **options) as result:
        accuracy = sslspark.evaluate(result, rows, **where)["accuracy"]
        reply = _published(result, out)
    facts = reply.facts
    labels = facts["labeled"]
    answer = f"accuracy {accuracy:.1%} on {len(rows) - labels:,} digits, from {labels} labels"
    return reply._replace(facts=facts | {"accuracy": accuracy}, answer=(answer,))


def _demo_in_a_browser(out: str | None, overwrite: bool = False, **options: Any) -> Reply:
    from tempfile import TemporaryDirectory

    from sslspark.cli.demo import pictured_digits

    if overwrite:
        raise InputError("--label never replaces a run: it goes on with it. Drop --overwrite.")
    with TemporaryDirectory(prefix="sslspark-") as folder:
        rows, place = pictured_digits(), out or f"{folder}/digits"
        result = _labelled(rows, place, classes=list(range(10)), **options)
        return _published(result, out, is_from_page=True)


def label(out: str, features: str | None = None, **options: Any) -> Reply:
    source = (out, None) if features is None else (features, out)
    return _published(_labelled(*source, **options), out, is_from_page=True)


def _labelled(
    source: Any, out: str | None, spark: Any = None, no_browser: bool = False, **options: Any
) -> "Stored":
    if spark is not None:
        raise InputError(
            "the page holds its run on this machine, but this one is to use Spark. Copy the run "
            "here and drop any --master or --conf, or label with sheets from `suggest`."
        )
    return sslspark.label(source, out, browser=not no_browser, **options)


def run(features: str, out: str, **options: Any) -> Reply:
    return _published(sslspark.run(features, out, **options), out)


def graph(features: str, graph: str, **options: Any) -> Reply:
    return _published(sslspark.knn_graph(features, graph, **options), graph)


def propagate(graph: str, out: str | None = None, **options: Any) -> Reply:
    return _published(sslspark.propagate(graph, out=out or graph, **options), out or graph)


def predict(out: str, new_features: str, new_out: str, **options: Any) -> Reply:
    return _published(sslspark.predict(out, new_features, new_out, **options), new_out)


def add(out: str, new_features: str, **options: Any) -> Reply:
    return _published(sslspark.add(out, new_features, out, **options), out)


def explain(out: str, id: str, **options: Any) -> Reply:
    from sslspark.cli import explanations

    reasons = sslspark.explain(out, id, **options)
    return Reply(reasons, [], tuple(explanations.lines(reasons)))


def suggest(out: str, sheet: str, **options: Any) -> Reply:
    written = sslspark.suggest(out, out=sheet, **options)
    facts = {"rows": len(written), "output": str(written.file), "drawn": written.drawn}
    lines, then = [f"{len(written):,} rows written to {written.file}"], _take_in(out, sheet)
    if span := written.remaining_range:
        facts |= {"remaining": written.remaining, "remaining_range": list(span)}
        lines.append(
            f"Probably {span[0]:,} to {span[1]:,} unlabelled rows are of that class, counting "
            f"these. The best guess is {written.remaining:,}."
        )
    if options.get("random") and written.is_of_a_run:
        lines.append("Answer them from the top: a row that you pass over counts as a mistake.")
        then = _take_in(out, sheet, "--test")
    elif not written.is_of_a_run:
        then = shlex.join(["sslspark", "propagate", out, "OUT", "--labels", sheet])
    elif written.drawn:
        lines.append(f"{written.drawn:,} of them are random, to measure the run: answer those too.")
    return Reply(facts, [*lines, f"Fill in the last column, and then: {then}"])


def audit(out: str, sheet: str, **options: Any) -> Reply:
    written = sslspark.audit(out, out=sheet, **options)
    lines = [f"{len(written):,} rows written to {written.file}"]
    if written.blind:
        lines.append(
            f"The first {written.blind:,} show no label: answer each afresh. Some are rows on "
            "which two labellers, or a test label and the run, disagree."
        )
    if written.waiting:
        lines.append(f"{written.waiting:,} more such rows wait for another sheet, or a larger -n.")
    if doubtful := len(written) - written.blind:
        lines.append(
            f"{doubtful:,} are doubtful labels, worst first: suspicion is the chance of a mistake."
        )
    then = f"Put any changes in the last column, and then: {_take_in(out, sheet)}"
    lines.append(
        then if len(written) else "A label can be judged only where its class has another."
    )
    facts = {"rows": len(written), "output": str(written.file)}
    return Reply(facts | {"blind": written.blind, "waiting": written.waiting}, lines)


def labels(out: str, sheet: str, **options: Any) -> Reply:
    written = sslspark.labels(out, out=sheet, **options)
    lines = [
        f"{len(written):,} labels written to {written.file}",
        f"put any changes in the last column, and then: {_take_in(out, sheet)}",
    ]
    return Reply({"rows": len(written), "output": str(written.file)}, lines)


def evaluate(out: str, **options: Any) -> Reply:
    from sslspark.cli import measures

    figures = sslspark.evaluate(out, **options)
    return Reply(figures, [], tuple(measures.evaluation(figures, out)))


def certify(out: str, **options: Any) -> Reply:
    from sslspark.cli import measures

    facts = sslspark.certify(out, **options)
    answer = tuple(measures.certificate(facts, out))
    return Reply(facts, [], answer, status=1 if facts["threshold"] is None else 0)


def report(out: str, page: str, **options: Any) -> Reply:
    file = sslspark.report(out, page, **options)
    return Reply({"output": file}, [f"written to {file}"])


def check(out: str, **options: Any) -> Reply:
    verdict = sslspark.check(out, **options)
    line = f"{'passed' if verdict['passed'] else 'failed'}: {verdict['reason']}"
    return Reply(verdict, [line], status=0 if verdict["passed"] else 1)


def _take_in(out: str, sheet: str, option: str = "--labels") -> str:
    return shlex.join(["sslspark", "propagate", out, option, sheet])


def _published(stored: "Stored", path: str | None, is_from_page: bool = False) -> Reply:
    """`path` is the folder as it was typed. With none, it is not kept."""
    from sslspark.api import advice, summaries

    def lines(verbose: bool) -> list[str]:
        if isinstance(stored, sslspark.Graph):
            said = summaries.graph(stored.facts, verbose)
        else:
            said = summaries.scored(stored.facts, advice.Voice(path or ""), verbose)
        if path is None:
            return [*said, "To keep the output, name a folder: sslspark demo OUT"]
        steps = list(advice.next_steps(stored.facts, voice := advice.Voice(path)))
        if is_from_page:  # which has each of those steps
            steps = [f"Next, to go on in the browser: {voice.call('label')}"]
        return [*said, f"Written to {stored.folder}", *steps]

    facts = {
        name: value for name, value in stored.manifest.items() if name not in ("files", "sizes")
    }
    output = None if path is None else str(stored.folder)
    return Reply(facts | {"output": output}, lines(False), verbose=lines(True))
