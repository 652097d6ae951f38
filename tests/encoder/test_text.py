import logging
import os
import shutil

import numpy as np
import pandas as pd
import pytest

import sslspark
from sslspark.encoder import embedding, models, sentences, text
from sslspark.errors import InputError
from sslspark.settings import MODEL

import tiny_model
from support import clean_environment, command, load, predictions, process, refusal

TEXTS, TOPICS = tiny_model.messages(90)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_model.write(tmp_path_factory.mktemp("model"))


@pytest.fixture
def csv(tmp_path):
    rows = pd.DataFrame({"text": [*TEXTS, "  ", "owl " * 30]})
    rows.assign(label=pd.Series(TOPICS[:9]), note="x").to_csv(tmp_path / "in.csv", index=False)
    return tmp_path / "in.csv"


@pytest.fixture
def embedded(monkeypatch):
    """Every text that goes through a network."""
    seen, embed = [], sentences.Network.embed
    spy = lambda self, texts: seen.extend(texts) or embed(self, texts)  # noqa: E731
    monkeypatch.setattr(sentences.Network, "embed", spy)
    return seen


def test_a_text_is_the_mean_of_its_words_over_its_first_windows(model):
    words = np.random.default_rng(0).integers(1, 25, 100)
    lengths, most = [1, 8, 9, 30, 100], tiny_model.WINDOW * sentences.MOST_WINDOWS
    texts = [" ".join(tiny_model.WORDS[word] for word in words[:n]) for n in lengths]
    X, is_long = sentences.load(models.fetch(str(model))).embed([*texts, ""])
    sums = np.array([tiny_model.word_vectors()[words[: min(n, most)]].sum(0) for n in lengths])
    np.testing.assert_allclose(X[:5], sums / np.linalg.norm(sums, axis=1)[:, None], atol=1e-6)
    assert not X[5:].any()
    assert is_long.tolist() == [False, False, True, True, True, False]


@pytest.mark.usefixtures("in_stages")
def test_from_a_csv_to_new_rows(where, model, csv, out, tmp_path, monkeypatch):
    monkeypatch.setattr("sslspark.spark.shipping.is_one_machine", lambda spark: False)
    monkeypatch.setattr("sslspark.spark.shipping.CLOSURE_BYTES", 0)  # the landmarks are shipped too
    options = "--text-col", "text", "--model", model, "--method", "spreading", "--alpha", 0.5
    said = "\n".join(command(where, "run", csv, out, *options).lines)
    assert f"read as text, by {model}: 'text'" in said
    assert "longer than the model's window: 1." in said
    assert predictions(out) == [*TOPICS, None, "bird"]
    assert load(out)["status"][90].as_py() == "invalid"
    assert load(out)["text"].to_pylist()[:90] == TEXTS

    new = pd.DataFrame({"body": ["tin zinc iron gold", "", "fig pear lime plum"]})
    with sslspark.predict(out, new, text_col="body", spark=where) as predicted:
        assert predicted.to_pandas()["prediction"].fillna("").tolist() == ["metal", "", "fruit"]


def test_a_file_with_an_empty_text_is_added_once_and_labels_follow_their_rows(model, csv, out):
    command(None, "run", csv, out, "--text-col", "text", "--model", model)
    command(None, "add", out, csv)
    assert len(load(out)) == 92
    turned = pd.read_csv(csv)[["text"]][::-1]
    with sslspark.run(turned, text_col="text", model=model, labels=out) as result:
        labelled = result.to_pandas().dropna(subset="label")
    assert sorted(labelled["text"]) == sorted(TEXTS[:9])


def test_several_columns_are_one_text_and_each_text_is_embedded_once(model, embedded, monkeypatch):
    monkeypatch.setattr(embedding, "CHARACTERS_A_CORE", 500)
    rows = pd.DataFrame({"title": [None, "owl"] * 135, "body": TEXTS * 3})
    with sslspark.knn_graph(rows, text_col="title,body", model=model) as graph:
        whole = (rows["title"].fillna("") + "\n" + rows["body"]).str.strip()
        assert sorted(embedded) == sorted(set(whole))
        stored = graph.runtime.to_arrow(text.by_vertex(graph._opened)).combine_chunks()
        assert text.joined(stored.to_batches()[0].columns[1:]).to_pylist() == whole.tolist()


def test_a_killed_job_goes_on_from_its_last_wave(model, csv, out, embedded, monkeypatch, caplog):
    monkeypatch.setattr(embedding, "CHARACTERS_A_CORE", 1)
    monkeypatch.setattr(embedding, "MOST_WAVES", 4)
    deal = embedding._deal

    def killed(encoder, wave, *others):
        if wave == 3:
            raise KeyboardInterrupt
        return deal(encoder, wave, *others)

    monkeypatch.setattr(embedding, "_deal", killed)
    with pytest.raises(KeyboardInterrupt):
        sslspark.knn_graph(csv, out, text_col="text", model=model)
    monkeypatch.setattr(embedding, "_deal", deal)
    with caplog.at_level(logging.INFO):
        assert sslspark.knn_graph(csv, out, text_col="text", model=model).facts.rows == 92
    assert "resuming after 75% of the text" in caplog.text
    assert len(embedded) == len(set(embedded)) == len({*TEXTS}) + 2


def test_new_rows_need_the_same_model_wherever_it_lies(csv, out, tmp_path):
    first, moved = tiny_model.write(tmp_path / "first"), tmp_path / "moved"
    command(None, "run", csv, out, "--text-col", "text", "--model", first)
    shutil.move(first, moved)
    assert "--model" in refusal(None, "predict", out, csv, tmp_path / "new")
    tiny_model.write(first, seed=1)
    assert "not the ones that it used" in refusal(None, "add", out, csv)
    command(None, "predict", out, csv, tmp_path / "new", "--model", moved)
    assert predictions(tmp_path / "new")[:90] == TOPICS


def test_one_column_of_sentences_comes_back_as_it_was_written(model, tmp_path, out):
    texts = [*(" ".join(TEXTS[: 1 + row % 4]) for row in range(12)), "#owl", "% tin", " a, b\nfig "]
    pd.DataFrame({"text": texts}).to_csv(path := tmp_path / "in.csv", index=False)
    assert "--text-col" in refusal(None, "graph", path, out)
    assert sslspark.knn_graph(path, text_col="text", model=model).rows["text"].to_pylist() == texts


def test_pyspark_ml_takes_text_and_wide_sparse_vectors(spark, model):
    from pyspark.ml.feature import HashingTF

    from sslspark.ml import LabelSpreading

    labels = [topic if row < 30 else None for row, topic in enumerate(TOPICS)]
    columns = zip(TEXTS, map(str.split, TEXTS), labels, TOPICS, strict=True)
    rows = spark.createDataFrame(list(columns), ["text", "words", "label", "truth"])
    rows = HashingTF(inputCol="words", outputCol="features").transform(rows)
    for params in {}, {"featuresCol": "text", "sentenceModel": str(model)}:
        said = LabelSpreading(**params).fit(rows).transform(rows).select("prediction", "truth")
        assert all(prediction == truth for prediction, truth in said.collect())


def test_mistakes_say_what_to_do(model, csv, out, features, tmp_path, monkeypatch):
    graph = None, "graph", csv, out, "--text-col", "text", "--model"
    assert "--text-col" in refusal(*graph[:4])
    assert "drop --model" in refusal(None, "graph", features, out, "--model", model)
    assert "--features-col" in refusal(None, "graph", features, out, "--text-col", "features")
    assert "optimum-cli export onnx" in refusal(*graph, tmp_path)
    (tiny_model.write(tmp_path / "cut") / "model.onnx").write_bytes(b"?")
    assert "Fetch it again" in refusal(*graph, tmp_path / "cut")
    with pytest.raises(InputError, match="all 2 have an empty text"):
        sslspark.knn_graph(pd.DataFrame({"text": ["", None]}), text_col="text", model=model)
    monkeypatch.setattr(models, "find_spec", lambda name: None)
    assert "pip install 'sslspark[text]'" in refusal(*graph, model)


def test_with_no_network_it_says_how_to_bring_the_model(csv, out, tmp_path):
    offline = clean_environment(HF_HUB_OFFLINE="1", HF_HUB_CACHE=os.fspath(tmp_path / "cache"))
    done = process("graph", csv, out, "--text-col", "text", env=offline)
    assert done.returncode == 2
    assert "--local-dir DIR" in done.stderr


def test_the_default_model_gives_a_text_one_vector_in_any_company():
    try:
        stored = models.fetch(MODEL).model
    except InputError as error:
        pytest.skip(f"the real model was not tested: {error}")
    texts = ["My card has not arrived", "Where is my new card?", "What is the exchange rate?"]
    X = text.embed(stored, texts)
    assert X.shape == (3, 384)
    assert X[0] @ X[1] > X[0] @ X[2] + 0.3
    np.testing.assert_array_equal(text.embed(stored, ["long " * 300, texts[1]])[1], X[1])
