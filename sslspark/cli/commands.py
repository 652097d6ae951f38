"""Each command: a call of the Python API, and what to say about it."""

from typing import TYPE_CHECKING, Any, NamedTuple

import sslspark

if TYPE_CHECKING:
    from sslspark.api.stored import Stored


class Outcome(NamedTuple):
    """`lines` go to standard error, and `answer` or with --json `facts` to standard output."""

    facts: dict[str, Any]
    lines: list[str]
    answer: tuple[str, ...] = ()
    status: int = 0


def demo(out: str | None = None, **options: Any) -> Outcome:
    from sslspark.cli.demo import digits

    where = {name: options.get(name) for name in ("spark", "memory")}
    rows = digits()
    with sslspark.run(rows, out, **options) as result:
        accuracy = sslspark.evaluate(result, rows, **where)["accuracy"]
        facts, lines, *_ = _published(result)
    if out is None:
        facts["output"] = None
        lines[-1] = "to keep the output, name a folder: sslspark demo OUT"
    labels = facts["labeled"]
    answer = f"accuracy {accuracy:.1%} on {len(rows) - labels:,} digits, from {labels} labels"
    return Outcome(facts | {"accuracy": accuracy}, lines, (answer,))


def run(features: str, out: str, **options: Any) -> Outcome:
    return _published(sslspark.run(features, out, **options))


def graph(features: str, graph: str, **options: Any) -> Outcome:
    return _published(sslspark.knn_graph(features, graph, **options))


def propagate(graph: str, out: str | None = None, **options: Any) -> Outcome:
    return _published(sslspark.propagate(graph, out=out or graph, **options))


def predict(out: str, new_features: str, new_out: str, **options: Any) -> Outcome:
    return _published(sslspark.predict(out, new_features, new_out, **options))


def add(out: str, new_features: str, **options: Any) -> Outcome:
    return _published(sslspark.add(out, new_features, out, **options))


def explain(out: str, id: str, **options: Any) -> Outcome:
    from sslspark.cli import explanations

    reasons = sslspark.explain(out, id, **options)
    return Outcome(reasons, [], tuple(explanations.lines(reasons)))


def suggest(out: str, sheet: str, **options: Any) -> Outcome:
    written = sslspark.suggest(out, out=sheet, **options)
    if options.get("random"):
        then = f"evaluate {out} --truth"
    elif written.is_of_a_run:
        then = f"propagate {out} --labels"
    else:
        then = f"propagate {out} OUT --labels"
    lines = [
        f"{len(written):,} rows written to {written.file}",
        f"fill in the last column, and then: sslspark {then} {sheet}",
    ]
    return Outcome({"rows": len(written), "output": str(written.file)}, lines)


def audit(out: str, sheet: str, **options: Any) -> Outcome:
    written = sslspark.audit(out, out=sheet, **options)
    advice = "suspicion is the chance that a label is wrong; put corrections in the last column"
    lines = [
        f"{len(written):,} doubtful labels written to {written.file}, worst first",
        advice if len(written) else "a label can be judged only where its class has another",
    ]
    return Outcome({"rows": len(written), "output": str(written.file)}, lines)


def labels(out: str, sheet: str, **options: Any) -> Outcome:
    written = sslspark.labels(out, out=sheet, **options)
    lines = [
        f"{len(written):,} labels written to {written.file}",
        f"put any changes in the last column, and then: sslspark propagate {out} --labels {sheet}",
    ]
    return Outcome({"rows": len(written), "output": str(written.file)}, lines)


def evaluate(out: str, truth: str, **options: Any) -> Outcome:
    from sslspark.api import summaries

    figures = sslspark.evaluate(out, truth, **options)
    return Outcome(figures, [], tuple(summaries.evaluation(figures)))


def report(out: str, page: str, **options: Any) -> Outcome:
    file = sslspark.report(out, page, **options)
    return Outcome({"output": file}, [f"written to {file}"])


def check(out: str, **options: Any) -> Outcome:
    verdict = sslspark.check(out, **options)
    line = f"{'passed' if verdict['passed'] else 'failed'}: {verdict['reason']}"
    return Outcome(verdict, [line], status=0 if verdict["passed"] else 1)


def _published(stored: "Stored") -> Outcome:
    from sslspark.api import summaries

    describe: Any = summaries.graph if isinstance(stored, sslspark.Graph) else summaries.scored
    facts = {
        name: value for name, value in stored.manifest.items() if name not in ("files", "sizes")
    }
    lines = [*describe(stored.facts), f"written to {stored.folder}"]
    return Outcome(facts | {"output": str(stored.folder)}, lines)
