"""What a command says of the graph or the rows that it wrote, in ordinary words."""

from collections.abc import Iterator
from typing import Any

from sslspark.annotations.notations import NOTATIONS
from sslspark.api.advice import Voice
from sslspark.errors import printable, some
from sslspark.prose import table
from sslspark.store.format import (
    GraphManifest,
    GuessSource,
    Manifest,
    OwnEdges,
    RunManifest,
    ScoredManifest,
)
from sslspark.tasks.catalogue import TASKS

LARGEST_SHOWN, SMALLEST_SHOWN = 7, 4  # classes, so that a run's summary fits a screen
NOVEL_SHOWN = 0.05  # a smaller share is within what few labels leave open
FEW_LABELS = 3
WEAK, WEAK_LABELS = 0.5, 5  # a class of which less is found again, out of at least so many labels
NAMED = 3  # classes, in a sentence


def graph(manifest: GraphManifest, verbose: bool = False) -> list[str]:
    kinds = {"invalid": manifest.invalid, "copies": manifest.copies}
    among = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    lines = [
        *_inputs(manifest),
        f"{manifest.rows:,} rows{f' ({among})' if among else ''}, "
        f"{manifest.layout.edges // 2:,} edges",
        *_own_edges(manifest.own_edges),
        f"{_scale(manifest.is_standardised)}, {_where(manifest)}",
    ]
    return [*lines, f"recall {manifest.recall:.3f}"] if verbose else lines


def scored(manifest: ScoredManifest, voice: Voice, verbose: bool = False) -> list[str]:
    """What was read and written, how good it is, and what is weak."""
    run = manifest if isinstance(manifest, RunManifest) else None
    rare = (name for name in ("other", "invalid") if getattr(manifest, name))
    statuses = ("labeled", "predicted", "unreached", *rare)
    counts = ", ".join(f"{getattr(manifest, name):,} {name}" for name in statuses)
    noun = NOTATIONS[manifest.task].noun
    facts = [_counted(len(manifest.classes), noun, manifest.task) if noun else manifest.task]
    if run and run.skipped:
        facts.append(f"{_counted(run.skipped, 'row')} skipped")
    if run and run.recall:
        facts.append(_scale(run.standardised))
    lines = [
        *_inputs(manifest),
        f"{manifest.rows:,} rows: {counts}",
        ", ".join([*facts, _where(manifest)]),
        *(_classes(manifest, noun, voice) if noun else ()),
    ]
    if run:
        lines += _method(run) if verbose else ()
        how_good = TASKS[run.task].EVALUATOR.how_good(run) if run.predicted else ()
        lines += ["", *_bookkeeping(run), *how_good, *_progress(run), *_weak_classes(run)]
    return [*lines, *_weak_rows(manifest)]


def _classes(manifest: ScoredManifest, noun: str, voice: Voice) -> list[str]:
    """The largest and the smallest."""
    labels = getattr(manifest, "label_counts", None) or [""] * len(manifest.classes)
    rows = sorted(zip(manifest.classes, manifest.shares, labels, strict=True), key=lambda r: -r[1])
    cells = [(name, f"{share:.1%}", count) for name, share, count in rows]
    header = noun, "predicted", "labels" if isinstance(manifest, RunManifest) else ""
    if (hidden := len(cells) - LARGEST_SHOWN - SMALLEST_SHOWN) <= 1:
        return table(header, cells)
    lines = table(header, cells[:LARGEST_SHOWN] + cells[-SMALLEST_SHOWN:])
    lines.insert(-SMALLEST_SHOWN, f"  … {hidden:,} more, in {voice.rest}")
    return lines


def _method(run: RunManifest) -> Iterator[str]:
    rounds = f"{run.rounds:,} rounds"
    yield f"recall {run.recall:.3f}, {rounds}" if run.recall else rounds
    if len(run.blend) > 1 and run.held_out:
        members = ((m.name, f"{m.weight:.2f}", f"{m.held_out_accuracy:.1%}") for m in run.blend)
        yield from table(("blend", "weight", "hidden labels found"), members)
    elif len(run.blend) > 1 and run.on_hidden:
        yield from table(("blend", "weight"), ((m.name, f"{m.weight:.2f}") for m in run.blend))
    elif run.settings["method"] == "auto" and len(run.classes) > 1 and len(run.blend) == 1:
        yield "too few labels to weigh other evidence: this is spreading alone"
    if run.basis and run.basis.graph != run.graph.uid:
        yield "what the hidden labels taught still holds, and is kept"


def _own_edges(edges: OwnEdges | None) -> Iterator[str]:
    if edges and edges.unknown:
        yield (
            f"{_counted(edges.unknown, 'edge was', 'edges were')} left out, for an id that no "
            f"valid row has, such as {printable(edges.unknown_id)}."
        )
    if edges and edges.rows_without:
        yield f"{_counted(edges.rows_without, 'row has', 'rows have')} features and no edge."


def _bookkeeping(run: RunManifest) -> Iterator[str]:
    yield from _own_edges(run.own_edges)
    if not run.edge_share:
        yield "Labels do not follow the edges, which seem too often to join unlike rows."
    if run.changed_labels:
        changed = _counted(run.changed_labels, "earlier label was", "earlier labels were")
        yield f"{changed} changed, such as {printable('; '.join(run.changed_examples))}."
    if run.test_labels or run.test_blanks:
        blanks = f", and {run.test_blanks:,} more with no answer" if run.test_blanks else ""
        yield f"The run keeps {_counted(run.test_labels, 'test row')}{blanks}."
    if run.set_aside:
        yield (
            f"Far beyond all the other labels, and so not spread: {some(run.set_aside)}. Mend any "
            "slip, or if it is right, label more rows like it."
        )
    yield from map(_guesses, run.guesses)


def _guesses(source: GuessSource) -> str:
    line = f"{printable(source.name)}: {source.overruled:,} of {source.guesses:,} guesses overruled"
    return line if source.belief else f"{line}; the labels show them to be useless, so none counts"


def _progress(run: RunManifest) -> Iterator[str]:
    if found := run.stability:
        verdict = "have stopped helping" if found.is_settled else "may still help"
        yield (
            f"Going from {found.labels_before:,} to {found.labels:,} labels changed "
            f"{found.changed:.1%} of the predictions, so more labels {verdict}."
        )


def _weak_classes(run: RunManifest) -> Iterator[str]:
    yield from (f"Weak: {fault}." for fault in TASKS[run.task].EVALUATOR.faults(run))
    counts = dict(zip(run.classes, run.label_counts, strict=True))
    if scarce := sorted((n for n in counts if counts[n] < FEW_LABELS), key=counts.__getitem__):
        classes = _counted(len(scarce), f"{NOTATIONS[run.task].noun} has", f"{run.task} have")
        yield f"Weak: {classes} fewer than {FEW_LABELS} labels: {_named(scarce)}."
    found = dict(zip(run.classes, run.held_out.by_class, strict=True)) if run.held_out else {}
    judged = {
        n: share for n, share in found.items() if share is not None and counts[n] >= WEAK_LABELS
    }
    if weak := sorted((n for n in judged if judged[n] < WEAK), key=judged.__getitem__):
        yield f"Weak: most hidden labels of these classes are taken for another: {_named(weak)}."


def _weak_rows(manifest: ScoredManifest) -> Iterator[str]:
    if manifest.unreached:
        yield f"Weak: no label reaches {_counted(manifest.unreached, 'row')}."
    if (manifest.novel_share or 0) >= NOVEL_SHOWN:
        yield (
            f"About {manifest.novel_share:.0%} of the unlabelled rows may be of no labelled "
            "class. Those with the highest `novelty` are the likeliest, and `suggest` goes there."
        )


def _named(classes: list[Any]) -> str:
    return printable(
        some([name[:60] if isinstance(name, str) else name for name in classes], NAMED)
    )


def _counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"


def _inputs(manifest: Manifest) -> list[str]:
    lines = list(map(printable, manifest.inputs))
    if manifest.numbered:
        lines.append("the input has no id column, so its rows are numbered from 0")
    return lines


def _scale(is_standardised: bool) -> str:
    return "features standardised" if is_standardised else "features not scaled"


def _where(manifest: Manifest) -> str:
    return "on Spark" if manifest.runtime == "spark" else "on the embedded runtime"
