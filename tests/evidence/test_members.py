"""The members for tables and for text: against scikit-learn, and in whole runs."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

import sslspark
from sslspark.evidence import process, words
from sslspark.evidence.member import TrainingSet, View
from sslspark.tasks.classes.names import as_words

import tiny_model
from support import command, predictions, refusal

RANDOM = np.random.default_rng(0)
Z = RANDOM.standard_normal((60, 3)).astype(np.float32) / 2
Y = np.c_[np.sin(3 * Z[:40, 0]), Z[:40, 1] > 0] + 0.1 * RANDOM.standard_normal((40, 2))
VALUES = TrainingSet(Z, np.arange(40), Y, np.zeros(60, int))


def as_they_are(estimates, means):
    return estimates


def weights(result):
    return {member["name"]: member["weight"] for member in result.manifest["blend"]}


def test_the_process_is_the_one_that_foretells_each_label_best():
    X = (Z - Z.mean(axis=0)) / Z.std(axis=0, dtype=float) / np.sqrt(3)

    def posterior(width, noise, rows, at):
        model = GaussianProcessRegressor(RBF(np.sqrt(width / 2)), alpha=noise, optimizer=None)
        return model.fit(X[rows], Y[rows] - Y.mean(0)).predict(X[at]) + Y.mean(0)

    def error(choice):
        left_out = [posterior(*choice, np.delete(np.arange(40), i), [i])[0] for i in range(40)]
        return np.square(left_out - Y).sum()

    best = min(((w, n) for w in process.WIDTHS for n in process.NOISES), key=error)
    member = process.GaussianProcess(1, as_they_are, range(3))
    (found,) = member.scores(member.fit(VALUES), View(Z=Z)).values()
    np.testing.assert_allclose(found, posterior(*best, np.arange(40), slice(None)), atol=1e-3)


def test_words_give_the_cosine_to_each_centre_of_tf_idf(monkeypatch):
    monkeypatch.setattr(words, "ROWS_AT_ONCE", 4)
    monkeypatch.setattr(words, "HASHES", 2**20)
    texts = ["Red apple", "red red wine", "", "a", "blue sky", "sky high", "wine list"]
    group = np.array([0, 0, -1, 1, 1, 1, 0])
    counter = TfidfVectorizer(analyzer="char", ngram_range=(3, 4), sublinear_tf=True)
    X = counter.fit_transform([f" {text} " for text in texts]).toarray()
    sums = np.array([X[group == each].sum(axis=0) for each in (0, 1)])
    member, rows = words.Words(1), pa.array(texts)
    state = member.fit(TrainingSet(rows, np.arange(2), np.eye(2), group))
    found, of_labels = member.scores(state, View(Z=rows)).values()
    np.testing.assert_allclose(of_labels / words.SHARPNESS, X @ X[:2].T, atol=1e-5)
    expected = X @ sums.T / np.linalg.norm(sums, axis=1)
    np.testing.assert_allclose(found / words.SHARPNESS, expected, atol=1e-5)


@pytest.mark.usefixtures("in_stages")
def test_a_label_that_turns_on_two_of_many_columns(where):
    random = np.random.default_rng(1)
    rows = pd.DataFrame(random.standard_normal((400, 12))).add_prefix("x")
    rows["plan"] = random.choice(["free", "pro"], 400)
    truth = np.where((abs(rows["x0"]) < 1) & (rows["plan"] == "pro"), "stays", "leaves")
    rows["label"] = np.where(np.arange(400) < 150, truth, None)
    result = sslspark.run(rows, features_col="*", spark=where)
    assert np.mean((predictions(result.folder.path) == truth)[150:]) > 0.9
    assert weights(result)["extra trees"] > 0.4


def test_new_rows_are_as_right_and_as_sure_as_stored_ones():
    rows = pd.DataFrame(np.random.default_rng(1).standard_normal((800, 12))).add_prefix("x")
    truth = np.where(abs(rows["x0"]) < 0.7, "stays", "leaves")
    old = rows[:400].assign(label=pd.Series(truth[:150]))
    result = sslspark.run(old, features_col="*")
    stored = result.to_pandas()[150:]
    asked = pd.concat([rows[150:], rows[:1] * 1e30], ignore_index=True)
    found = sslspark.predict(result, asked).to_pandas()
    again, new = found[:250], found[250:-1]

    def accuracy(answers, truth):
        return np.mean(answers["prediction"].to_numpy() == truth)

    assert accuracy(new, truth[400:]) > max(accuracy(stored, truth[150:400]) - 0.04, 0.85)
    assert new["confidence"].mean() == pytest.approx(stored["confidence"].mean(), abs=0.03)
    np.testing.assert_allclose(again["confidence"], stored["confidence"], atol=1e-3)
    assert found["status"].iloc[-1] == "unreached"


def test_a_vector_gets_no_members_for_tables():
    result = sslspark.run(Z, labels=pa.table({"id": range(40), "label": Z[:40, 0] > 0}))
    assert "logistic regression" in weights(result)
    assert "extra trees" not in weights(result)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_model.write(tmp_path_factory.mktemp("model"))


TEXTS, TOPICS = tiny_model.messages(120)
NAMED = np.array(TOPICS)


def test_names_alone_give_a_first_answer_and_a_session_goes_on(model, tmp_path, out):
    pd.DataFrame({"text": TEXTS}).to_csv(tmp_path / "in.csv", index=False)
    job = "run", tmp_path / "in.csv", out, "--text-col", "text", "--model", model
    assert "--classes is enough" in refusal(None, *job)
    command(None, *job, "--classes", ",".join(tiny_model.TOPICS))
    assert predictions(out) == NAMED.tolist()
    with sslspark.Session(out) as session:
        session.label({0: NAMED[0]})
        assert session.to_pandas()["prediction"].tolist() == NAMED.tolist()
    assert predictions(out) == NAMED.tolist()
    assert len(sslspark.audit(out)) == 0


def test_labels_overrule_names_that_mislead(model):
    swapped = np.roll(NAMED, 1)
    rows = pd.DataFrame({"text": TEXTS}).assign(label=pd.Series(swapped[:12]))
    result = sslspark.run(rows, text_col="text", model=str(model))
    assert predictions(result.folder.path) == swapped.tolist()


@pytest.mark.usefixtures("in_stages")
def test_words_tell_apart_what_the_model_does_not_know(where, model):
    truth = np.random.default_rng(2).choice(["xylophone", "quagmire"], len(TEXTS))
    texts = [f"{text} {word}" for text, word in zip(TEXTS, truth, strict=True)]
    rows = pd.DataFrame({"text": texts}).assign(label=pd.Series(truth[:60]))
    result = sslspark.run(rows, text_col="text", model=str(model), spark=where)
    assert np.mean((predictions(result.folder.path) == truth)[60:]) > 0.8  # by chance, a half

    others = zip(tiny_model.messages(len(TEXTS), seed=1)[0], truth, strict=True)
    new = pd.DataFrame({"text": ["", *map(" ".join, others)]})
    found = sslspark.predict(result, new, spark=where)
    assert np.mean(predictions(found.folder.path)[1:] == truth) > 0.8


def test_a_name_is_read_as_words():
    names = "card_arrival", "card-arrival", "CardArrival", "iOS"
    assert [as_words(name).lower() for name in names] == [*["card arrival"] * 3, "ios"]
