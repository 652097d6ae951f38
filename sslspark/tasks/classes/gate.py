"""`check`: what makes a run of classes unfit to use, by its manifest alone."""

from collections.abc import Iterator

from sslspark.maths.metrics import USEFUL
from sslspark.store.format import Accuracy, RunManifest, ScoredManifest

LEAST_LIKELY = 0.05  # of the predictions, that must be likelier right than wrong
APART = 0.005  # of the rows lie on a border, at most. Noise in a plane has more, even at a million
SEPARATE = 3  # times the margin that noise gives


def faults(run: ScoredManifest) -> list[str]:
    """A run needs something in its favour too: with one label a class, noise has no fault."""
    found = list(_shown_faults(run))
    if isinstance(run, RunManifest) and run.predicted and not (found or _is_vouched_for(run)):
        found.append(
            "nothing shows that the run is better than chance. Label more rows of each class, or "
            "give it a test sample"
        )
    return found


def _is_vouched_for(run: RunManifest) -> bool:
    """By random rows, by hidden labels, or by classes that lie apart with no row between them.

    With too few labels to hide, it will do that the classes lie farther apart than noise's would.
    Guesses and names are many and come from outside, so the run's confidence says if they agree.
    """
    return bool(
        (run.accuracy and run.accuracy.interval[0] > run.accuracy.commonest)
        or (run.held_out and run.held_out.interval[0] > run.held_out.chance)
        or run.calibration.border <= APART
        or (not (run.accuracy or run.held_out) and run.calibration.separation >= SEPARATE)
        or any(source.belief for source in run.guesses)
        or not run.labeled
    )


def _shown_faults(run: ScoredManifest) -> Iterator[str]:
    measured = run.accuracy if isinstance(run, RunManifest) else None
    likely = sum(run.confidences[len(run.confidences) // 2 :])
    is_shown_good = measured and measured.interval[0] > 0.5
    if run.confidences and likely < LEAST_LIKELY * run.predicted and not is_shown_good:
        yield (
            f"the run is sure of nothing: {likely / run.predicted:.1%} of its predictions have a "
            "confidence of 0.5 or more. Label rows from all over the data"
        )
    if not isinstance(run, RunManifest):
        return
    if measured and _is_no_better(measured):
        yield (
            f"{measured.agreement:.0%} of {measured.rows:,} random rows are right, which is no "
            f"better than giving every row the commonest class ({measured.commonest:.0%})"
        )
    if run.held_out and run.held_out.no_better_than_chance:
        yield (
            f"{run.held_out_accuracy:.1%} of the hidden labels are found again, which is no better "
            f"than chance ({run.held_out.chance:.1%}). Check the features and the labels' ids"
        )


def _is_no_better(measured: Accuracy) -> bool:
    """Is it not above the commonest class's share, and clearly not far above it?

    Beside a rare class, a sample seldom has the rows to show that, and the run passes.
    """
    useful = measured.commonest + USEFUL * (1 - measured.commonest)
    return measured.agreement <= measured.commonest and measured.interval[1] < useful
