"""`add` keeps what the hidden labels taught for as long as it holds, and no longer."""

import numpy as np
import pyarrow as pa
import pytest

import sslspark

from support import cloud, command, save, scores_of, table

X, TRUTH, _ = cloud(3600)
OLD = 3000
ROWS = table(X, TRUTH, np.arange(len(X)) < 90)


@pytest.fixture(scope="module")
def first():
    with sslspark.run(ROWS[:OLD], top=0) as result:
        yield result


def is_kept(result):
    return result.facts.basis.vertices < result.facts.rows


def test_they_pass_from_run_to_run_on_either_runtime(where):
    first = sslspark.run(ROWS[:OLD], top=0, alpha=0.5, method="spreading")
    grown = sslspark.add(first, ROWS[OLD : OLD + 30], spark=where)
    assert is_kept(grown)
    assert grown.facts.calibration == first.facts.calibration
    assert sslspark.add(grown, ROWS[OLD + 30 : OLD + 60]).facts.basis == first.facts.basis


def test_the_kept_models_score_old_rows_as_before_and_new_ones_as_well(first):
    grown = sslspark.add(first, ROWS[OLD : OLD + 150])
    assert is_kept(grown)
    assert grown.facts.blend == first.facts.blend
    assert max(member.weight for member in grown.facts.blend[2:]) > 0.1
    before, after = (scores_of(each.to_arrow(), range(3)) for each in (first, grown))
    assert np.abs(after[:OLD] - before).mean() < 0.01
    is_right = after.argmax(axis=1) == TRUTH[: len(after)]
    assert is_right[OLD:].mean() > is_right[:OLD].mean() - 0.05


def test_the_summary_says_when_they_are_kept(first, tmp_path, out):
    first.write(out)
    new = save(tmp_path / "new.parquet", ROWS[OLD : OLD + 10])
    assert "is kept" in "".join(command(None, "add", out, new, "--verbose").lines)
    assert "is kept" not in "".join(command(None, "propagate", out, "--verbose").lines)


def test_growth_counts_from_the_last_time_that_they_were_learned(first):
    second = sslspark.add(first, ROWS[OLD : OLD + 200])
    third = sslspark.add(second, ROWS[OLD + 200 : OLD + 400])
    assert (is_kept(second), is_kept(third)) == (True, False)


@pytest.mark.parametrize(
    "change",
    [
        {"labels": pa.table({"id": [OLD], "label": [TRUTH[OLD]]})},
        {"labels": pa.table({"id": np.unique(TRUTH, return_index=True)[1], "label": [1, 2, 0]})},
        {"priors": "uniform"},
        {"open": True},
    ],
    ids=["another label", "labels that swap classes", "other priors", "an open world"],
)
def test_other_labels_or_options_are_learned_from(first, change):
    assert not is_kept(sslspark.add(first, ROWS[OLD : OLD + 10], **change))


@pytest.mark.parametrize("priors", ["none", {0: 0.5, 1: 0.3, 2: 0.2}])
def test_raw_scores_and_known_shares_are_of_the_rows_as_they_are_now(priors):
    of_one_class = ROWS[OLD:].filter(TRUTH[OLD:] == 0)
    grown = sslspark.add(sslspark.run(ROWS[:OLD], priors=priors), of_one_class)
    assert grown.facts.shares == pytest.approx(sslspark.propagate(grown).facts.shares, abs=1e-3)
    assert not is_kept(grown)


def test_guesses_are_learned_from(first):
    guesses = pa.table({"id": np.arange(OLD), "label": TRUTH[:OLD]})
    grown = sslspark.add(first, ROWS[OLD : OLD + 10], guesses=guesses)
    assert "guesses" in [member.name for member in grown.facts.blend]


@pytest.mark.parametrize("island", [0, 300])
def test_a_new_kind_of_row_is_learned_from_and_found_novel(island):
    """Rows that no label reaches must not hide it."""
    points = np.r_[X[: OLD - island], X[OLD - island : OLD] + 100, 0.5 * X[OLD : OLD + 200] - 2.5]
    rows = table(points, TRUTH[: len(points)], np.arange(len(points)) < 90)
    grown = sslspark.add(sslspark.run(rows[:OLD]), rows[OLD:])
    assert not is_kept(grown)
    novelty = grown.to_pandas()["novelty"]
    assert novelty[OLD:].mean() > 5 * novelty[:OLD].mean()


def test_propagate_learns_them_afresh(first):
    assert not is_kept(sslspark.propagate(sslspark.add(first, ROWS[OLD : OLD + 10])))


def test_those_of_another_version_are_not_read(first, monkeypatch):
    monkeypatch.setattr("sslspark.inputs.upgrade.FITTED_VERSION", 0)
    assert not is_kept(sslspark.add(first, ROWS[OLD : OLD + 10]))


def test_audit_reads_them_until_the_vertices_change(first, monkeypatch):
    def suspects(result):
        return sslspark.audit(result, n=10).rows

    with monkeypatch.context() as patch:
        patch.delattr("sslspark.model.fitting.learn")
        at_once = suspects(first)
    after_adding = suspects(sslspark.add(first, ROWS[OLD : OLD + 10]))
    assert set(after_adding["id"].to_pylist()) <= set(range(90))
    monkeypatch.setattr("sslspark.inputs.upgrade.FITTED_VERSION", 0)
    assert suspects(first) == at_once
