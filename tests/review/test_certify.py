"""`certify`, `evaluate` and `check`, through the whole command."""

import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

import sslspark

from support import cloud, command, load, refusal, save, table

X, TRUTH, _ = cloud(3000)
KNOWN = np.arange(len(X)) < 45
FREE = np.flatnonzero(~KNOWN)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("certify") / "out"
    sslspark.run(table(X, TRUTH, KNOWN), out, method="spreading")
    return out


def judged(out):
    """Each row's confidence, which is 0 unless it is predicted, and whether it is right."""
    rows = load(out).to_pandas()
    return rows.confidence.where(rows.status == "predicted", 0), rows.prediction == TRUTH


def sample(folder, ids):
    return save(folder / "truth.parquet", {"id": ids, "truth": TRUTH[ids]})


def drawn(where, out, path, n, answer=TRUTH.__getitem__):
    command(where, "suggest", out, path, "--random", "-n", n, "--seed", 5)
    rows = pd.read_csv(path)
    rows.assign(label=pd.array(list(map(answer, rows.id)), "Int64")).to_csv(path, index=False)
    return rows.id.to_numpy()


def test_the_promise_holds_and_the_shares_are_covered(run, tmp_path):
    """The run as a whole falls just short of what is asked, so a careless level would break it."""
    (confidence, right), kept, broken, covered = judged(run), [], 0, []
    asked, trials = round(right[FREE].mean() + 0.01, 3), 40
    for seed in range(trials):
        truth = sample(tmp_path, np.random.default_rng(seed).choice(FREE, 300, False))
        said = command(None, "certify", run, "--truth", truth, "--accuracy", asked, "--risk", 0.1)
        passes = confidence >= (said.facts["threshold"] or np.inf)
        assert (said.facts["rows"], said.status) == (passes.sum(), 0 if passes.any() else 1)
        kept.append(said.facts["share"])
        broken += right[passes].mean() < asked
        for each in command(None, "evaluate", run, "--truth", truth).facts["shares"]:
            low, high = each["interval"]
            covered.append(low <= np.mean(each["label"] == TRUTH) <= high)
            assert high - low < 0.8 * 2 * 1.96 * np.sqrt(2 / 9 / 300)
    assert broken <= stats.binom.isf(0.01, trials, 0.1)
    assert (np.mean(kept) > 0.7, len(covered), np.mean(covered) > 0.88) == (True, 120, True)


def test_the_promise_holds_where_the_sample_also_calibrates(run, out):
    asked, broken, trials = round(judged(run)[1][FREE].mean() + 0.01, 3), 0, 8
    for seed in range(trials):
        ids = np.random.default_rng(seed).choice(FREE, 300, False)
        sslspark.propagate(run, out=out, test=pa.table({"id": ids, "label": TRUTH[ids]}))
        said, (confidence, right) = sslspark.certify(out, accuracy=asked, risk=0.1), judged(out)
        before = sslspark.certify(run, sample(out.parent, ids), accuracy=asked, risk=0.1)
        assert said["rows"] == np.sum(confidence >= said["threshold"])
        assert said["share"] == pytest.approx(before["share"], abs=0.03)
        broken += right[confidence >= said["threshold"]].mean() < asked
        shutil.rmtree(out)
    assert broken <= stats.binom.isf(0.01, trials, 0.1)


@pytest.mark.usefixtures("in_stages")
def test_a_run_is_measured_on_its_test_rows(where, run, tmp_path, out):
    shutil.copytree(run, out)
    assert "--random" in refusal(where, "evaluate", out)
    ids = drawn(None, out, tmp_path / "test.csv", 300)
    command(None, "propagate", out, "--test", tmp_path / "test.csv")
    confidence, right = judged(out)
    assert command(where, "evaluate", out).facts["accuracy"] == pytest.approx(right[ids].mean())
    said = command(where, "certify", out, "--accuracy", 0.9).facts
    passes = confidence >= said["threshold"]
    counts = passes.sum(), passes[ids].sum(), (passes & ~right)[ids].sum()
    assert (said["rows"], said["sampled"], said["wrong"]) == counts


def test_test_rows_promise_nothing_of_rows_that_came_later(run):
    tested = sslspark.propagate(run, test=pa.table({"id": FREE[:300], "label": TRUTH[FREE[:300]]}))
    grown = sslspark.add(tested, table(*cloud(600, seed=1), label=None, id=range(5000, 5600)))
    with pytest.raises(sslspark.InputError, match=r"3,000 when.*3,600"):
        sslspark.certify(grown, accuracy=0.8)


def test_a_small_sample_is_told_how_many_would_do(run, tmp_path):
    said = command(None, "certify", run, "--truth", sample(tmp_path, FREE[:30]), "--accuracy", 0.95)
    assert (said.status, said.facts["threshold"], said.facts["rows"]) == (1, None, 0)
    assert 59 < said.facts["needed"] < 1000
    assert ("perhaps no sample will" in str(said)) == (said.facts["enough"] is None)
    assert "--random" in said.answer[-1]
    wrong = np.where(np.arange(600) % 4, TRUTH[FREE[:600]], 2 - TRUTH[FREE[:600]])
    truth = pa.table({"id": FREE[:600], "truth": wrong})
    assert sslspark.certify(run, truth, accuracy=0.99)["needed"] is None


def test_a_sample_that_is_not_random_gives_no_promise_and_no_shares(run, tmp_path):
    for ids in np.argsort(-judged(run)[0].to_numpy())[:200], FREE[TRUTH[FREE] == 1][:200]:
        truth = sample(tmp_path, ids)
        assert "random" in refusal(None, "certify", run, "--truth", truth, "--accuracy", 0.9)
        said = command(None, "evaluate", run, "--truth", truth)
        assert (said.facts["shares"], "no random sample" in said.answer[2]) == ([], True)


@pytest.mark.parametrize("option", ["--truth", "--test"])
def test_blanks_where_the_run_is_wrong_do_not_flatter_it(run, tmp_path, out, option):
    right, path = judged(run)[1], tmp_path / "test.csv"
    ids = drawn(None, run, path, 400, lambda i: TRUTH[i] if right[i] else None)
    pd.read_csv(path).sort_values("label").to_csv(path, index=False)
    command(None, "propagate", run, out, *["--test", path] * (option == "--test"))
    given = ["--truth", path] * (option == "--truth")
    figures = command(None, "evaluate", out, *given).facts
    assert figures["accuracy"] == pytest.approx(right[ids].mean(), abs=0.005)
    assert figures["macro_f1"] == pytest.approx(right[ids].mean(), abs=0.02)
    assert figures["accuracy_interval"][1] == pytest.approx(1)
    assert command(None, "certify", out, *given, "--accuracy", 0.97).facts["share"] < 0.9


def test_a_half_done_sheet_is_a_smaller_sample(run, tmp_path):
    ids = drawn(None, run, path := tmp_path / "test.csv", 400)
    rows = pd.read_csv(path)
    rows.assign(label=rows.label[:150]).sort_values("id").to_csv(path, index=False)
    assert sslspark.evaluate(run, path) == sslspark.evaluate(run, sample(tmp_path, ids[:150]))


def test_a_placeholder_and_a_columns_gap_are_no_part_of_the_sample(run):
    is_gap, ids = np.arange(len(X)) % 4 == 0, FREE[:200]
    column = sslspark.evaluate(run, pa.array(TRUTH, mask=is_gap))
    marked = sslspark.evaluate(
        run, pa.table({"id": ids, "truth": np.where(is_gap, -1, TRUTH)[ids]})
    )
    assert (column["rows"], marked["rows"]) == (np.sum(~is_gap & ~KNOWN), np.sum(~is_gap[ids]))


def test_the_whole_truth_gives_the_exact_shares(run):
    found = sslspark.evaluate(run, TRUTH)["shares"]
    for each in found:
        assert each["interval"] == pytest.approx(2 * [np.mean(each["label"] == TRUTH)])
    assert len(found) == 3


@pytest.mark.parametrize("mistake", [[], ["--accuracy", 95], ["--accuracy", 0.9, "--risk", 0]])
def test_what_is_asked_must_be_a_share(run, mistake):
    assert ["--accuracy", *mistake][-2 if mistake else 0] in refusal(None, "certify", run, *mistake)
