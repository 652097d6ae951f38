"""What a command says when it is done."""

from collections.abc import Iterable
from typing import Any

from sslspark.errors import printable
from sslspark.store.format import GraphManifest, GuessSource, Manifest, RunManifest, ScoredManifest

CLASSES_SHOWN = 12  # so that a run's summary fits a screen
FIGURES_SHOWN = 100
NOVEL_SHOWN = 0.05  # a smaller share is within what few labels leave open


def graph(manifest: GraphManifest) -> list[str]:
    kinds = {"invalid": manifest.invalid, "copies": manifest.copies}
    among = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    return [
        *_inputs(manifest),
        f"{manifest.rows:,} rows{f' ({among})' if among else ''}, "
        f"{manifest.layout.edges // 2:,} edges",
        f"{_scale(manifest.scaling is not None)}, recall {manifest.recall:.3f}, {_where(manifest)}",
    ]


def scored(manifest: ScoredManifest) -> list[str]:
    rare = (name for name in ("other", "invalid") if getattr(manifest, name))
    statuses = ("labeled", "predicted", "unreached", *rare)
    counts = ", ".join(f"{getattr(manifest, name):,} {name}" for name in statuses)
    facts = [f"{len(manifest.classes):,} classes"]
    labels: list[Any] = []
    if isinstance(manifest, RunManifest):
        if manifest.skipped:
            facts.append(f"{manifest.skipped:,} rows skipped")
        if manifest.recall:
            facts += [_scale(manifest.standardised), f"recall {manifest.recall:.3f}"]
        facts.append(f"{manifest.rounds:,} rounds")
        labels = manifest.label_counts

    rows = zip(
        manifest.classes, manifest.shares, labels or [""] * len(manifest.classes), strict=True
    )
    largest_first = sorted(rows, key=lambda row: -row[1])
    cells = ((name, f"{share:.1%}", count) for name, share, count in largest_first)
    lines = [
        *_inputs(manifest),
        f"{manifest.rows:,} rows: {counts}",
        ", ".join([*facts, _where(manifest)]),
        *_table(("class", "share", "labels" if labels else ""), cells, CLASSES_SHOWN),
    ]
    if isinstance(manifest, RunManifest):
        lines += [*_bookkeeping(manifest), *map(_guesses, manifest.guesses), *_held_out(manifest)]
        if manifest.basis and manifest.basis.graph != manifest.graph.uid:
            lines.append("what the held-out labels taught still holds, and is kept")
    if (manifest.novel_share or 0) >= NOVEL_SHOWN:
        lines.append(
            f"about {manifest.novel_share:.0%} of the unlabelled rows look like no labelled class: "
            "see `novelty`, or let `suggest` go there"
        )
    return lines


def _bookkeeping(run: RunManifest) -> list[str]:
    lines = []
    if run.changed_labels:
        examples = printable("; ".join(run.changed_examples))
        lines.append(f"earlier labels changed: {run.changed_labels:,}, such as {examples}")
    if run.test_labels or run.test_blanks:
        blanks = f", and {run.test_blanks:,} with no answer" if run.test_blanks else ""
        lines.append(f"test rows: {run.test_labels:,} with a true label{blanks}")
    return lines


def _guesses(source: GuessSource) -> str:
    line = f"{printable(source.name)}: {source.overruled:,} of {source.guesses:,} guesses overruled"
    return line if source.belief else f"{line}; the labels show them to be useless, so none counts"


def _held_out(run: RunManifest) -> list[str]:
    labels = f"{run.calibration.held_out:,} held-out labels"
    lines = []
    if run.held_out:
        low, high = run.held_out.interval
        lines.append(
            f"held-out accuracy {run.held_out_accuracy:.1%} ({low:.1%} to {high:.1%}), "
            "in the mean over classes"
        )
        if run.held_out.no_better_than_chance:
            return [
                *lines,
                f"this is no better than chance ({run.held_out.chance:.1%}) on {labels}: "
                "rows that are alike do not share a label. Check the features and the labels' ids",
            ]
    if len(run.blend) > 1 and run.held_out:
        members = ((m.name, f"{m.weight:.2f}", f"{m.held_out_accuracy:.1%}") for m in run.blend)
        lines += _table(("blend", "weight", "held out"), members)
    elif run.settings["method"] == "auto" and len(run.classes) > 1 and len(run.blend) == 1:
        lines.append("too few labels to weigh other evidence: this is spreading alone")
    if run.calibration.calibrated:
        lines.append(f"confidence is calibrated on {labels}")
    return lines


def _inputs(manifest: Manifest) -> list[str]:
    lines = list(map(printable, manifest.inputs))
    if manifest.numbered:
        lines.append("the input has no id column, so its rows are numbered from 0")
    return lines


def _scale(is_standardised: bool) -> str:
    return "features standardised" if is_standardised else "features not scaled"


def _where(manifest: Manifest) -> str:
    return "on Spark" if manifest.runtime == "spark" else "on the embedded runtime"


def evaluation(figures: dict[str, Any]) -> list[str]:
    def ranged(row: dict[str, Any], name: str) -> str:
        low, high = row[f"{name}_interval"]
        return "-" if row[name] is None else f"{row[name]:.1%} ({low:.1%} to {high:.1%})"

    levels = [
        (f">= {r['confidence']}", f"{r['rows']:,}", f"{r['share']:.1%}", ranged(r, "accuracy"))
        for r in figures["thresholds"]
    ]
    classes = [
        (r["label"], f"{r['rows']:,}", ranged(r, "precision"), ranged(r, "recall"))
        for r in sorted(figures["classes"], key=lambda row: row["recall"] or 0)
    ]
    confusions = [(r["truth"], r["prediction"], f"{r['rows']:,}") for r in figures["confusions"]]
    lines = [
        f"accuracy {ranged(figures, 'accuracy')} on {figures['rows']:,} rows, "
        f"{figures['unreached']:,} of them unreached",
        f"macro F1 {ranged(figures, 'macro_f1')}; ranges are 95% intervals",
        "",
        *_table(("confidence", "rows", "share", "accuracy"), levels),
        "",
        *_table(("class", "rows", "precision", "recall"), classes),
    ]
    if confusions:
        lines += ["", *_table(("truth", "taken for", "rows"), confusions)]
    return lines


def _table(header: tuple[str, ...], rows: Iterable[tuple], most: int = FIGURES_SHOWN) -> list[str]:
    cells = [header, *(tuple(printable(cell)[:60] for cell in row) for row in rows)]
    shown, hidden = cells[: most + 1], len(cells) - most - 1
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    lines = [
        "  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in shown
    ]
    return [*lines, f"  and {hidden:,} more: see --json"] if hidden > 0 else lines
