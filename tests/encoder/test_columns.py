import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist

import sslspark
from sslspark.encoder import dates, fingerprints, fitting, leaks
from sslspark.encoder.rows import encoder_of, open_rows
from sslspark.errors import InputError
from sslspark.runtime import arrow_tables
from sslspark.settings import Options
from sslspark.sklearn import LabelSpreading

import tiny_model
from support import clusters, command, load, opener, predictions, refusal

KIND = np.arange(120) % 3
TRUTH = np.array(["a", "b", "c"])[KIND].tolist()


def customers():
    random = np.random.default_rng(0)
    spent = np.exp(2 * KIND + random.normal(0, 0.5, 120))
    return pd.DataFrame(
        {
            "customer": [f"C-{number:05}" for number in random.permutation(120)],
            "plan": np.array(["free", "pro", "team"])[KIND],
            "spent": np.where(np.arange(120) % 10 == 9, np.nan, spent),
            "joined": pd.to_datetime(18_000 + 300 * KIND + random.integers(0, 200, 120), unit="D"),
            "active": random.random(120) < 0.5,
            "country": "NZ",
            "empty": None,
            "label": TRUTH[:30] + [None] * 90,
        }
    )


def encoded(rows, folder, **options):
    """Each column's kind, and the rows' vectors."""
    opened = opener(None, folder)
    table = open_rows(opened, rows, Options({"features_col": "*"} | options), "label")
    (batch,) = opened.runtime.to_arrow(table.points).to_batches()
    return {c.name: c.kind for c in table.encoding.columns}, encoder_of(table).vectors(batch)


@pytest.mark.usefixtures("in_stages")
def test_from_a_csv_to_new_rows(where, tmp_path, out, caplog):
    rows = customers()
    rows[:100].to_csv(tmp_path / "in.csv", index=False)
    options = "--features-col", "*", "--method", "spreading", "--alpha", 0.5
    said = command(where, "run", tmp_path / "in.csv", out, *options).lines
    assert {line for line in said if line.startswith(("read as", "left out"))} == {
        "read as numbers: 'spent'",
        "read as dates: 'joined'",
        "read as booleans: 'active'",
        "read as categories: 'plan'",
        "left out as identifiers: 'customer'",
        "left out as constant: 'country'",
        "left out as empty: 'empty'",
    }
    assert "'plan' alone tells the label" in caplog.text
    assert predictions(out) == TRUTH[:100]
    assert load(out).column_names[1:9] == list(rows)

    new = rows[100:][["active", "joined", "spent", "plan"]].replace({"pro": " Pro "})
    new.loc[102, "plan"] = "never seen"
    with sslspark.predict(out, new, spark=where) as predicted:
        assert predicted.to_pandas()["prediction"].tolist() == TRUTH[100:]


def test_a_file_is_added_once(tmp_path, out):
    customers()[:100].to_csv(tmp_path / "in.csv", index=False)
    customers()[100:].iloc[:, ::-1].to_csv(tmp_path / "new.csv", index=False)
    command(None, "run", tmp_path / "in.csv", out, "--features-col", "*")
    for _ in range(2):
        command(None, "add", out, tmp_path / "new.csv")
    assert predictions(out) == TRUTH


def test_a_small_table_by_hand(tmp_path):
    rows = pd.DataFrame({"colour": ["red", "RED ", "blue", None, "red"], "x": [1, 2, 3, None, 2]})
    _, X = encoded(rows, tmp_path)
    z = 2 * np.arcsinh(1 / (2 * np.sqrt(2 / 3)))  # one from the median, in spreads
    red_gap_blue = np.eye(3)[[0, 0, 2, 1, 0]]
    np.testing.assert_allclose(X, np.c_[red_gap_blue, [-z, 0, z, 0, 0], [0, 0, 0, 1, 0]], atol=1e-6)
    _, X = encoded(rows, tmp_path, scale="none")
    np.testing.assert_array_equal(X, np.c_[red_gap_blue, [1, 2, 3, 2, 2]])


def test_the_order_of_rows_does_not_change_a_sampled_encoding(monkeypatch):
    monkeypatch.setattr(fitting, "SAMPLE_ROWS", 50)
    rows = customers().assign(id=np.arange(120))
    one, other = (sslspark.knn_graph(each, features_col="*").facts for each in (rows, rows[::-1]))
    assert one.encoding == other.encoding
    assert f"left out as constant in a sample of {one.encoding.sampled} rows" in str(one.inputs)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["0", "1", "2", "1", "0", "3+"] * 5, "category"),
        (["01234", "98765", "10001"] * 10, "category"),
        ([f"{n / 7:.2f}" for n in range(29)] + ["NA"], "number"),
        ([f"{day}/12/2020" for day in range(1, 31)], "date"),
        (list(range(30, 0, -1)), "identifier"),
        ([f"1.{n % 4}.{n % 3}" for n in range(30)], "category"),
        ([f"{n}.5" for n in range(18)] + ["-"] * 12, "number"),
        ([["a"]] * 30, "unreadable"),
        (["New York", "Los Angeles", "Rio de Janeiro"] * 10, "category"),
        (tiny_model.messages(30)[0], "text"),
        ([f"カードがまだ届いていません{n}" for n in range(30)], "text"),
        ([[n, 1.0] for n in range(30)], "vector"),
    ],
)
def test_kinds(values, kind):
    assert fitting._column("x", pa.array(values), True, 30).kind == kind


@pytest.mark.parametrize("stray", ["#DIV/0!", "1,200.13", "$5", "12 kg", "unknown"])
@pytest.mark.parametrize("sampled", [20_000, 30])
def test_a_stray_among_numbers_is_refused_by_name(tmp_path, out, monkeypatch, stray, sampled):
    monkeypatch.setattr(fitting, "SAMPLE_ROWS", sampled)
    rows = customers().astype({"spent": object})
    rows.loc[70, "spent"] = stray
    rows.to_csv(tmp_path / "in.csv", index=False)
    said = refusal(None, "graph", tmp_path / "in.csv", out, "--features-col", "*")
    assert f"'spent' holds {stray!r} at id 70" in said


def test_dates_as_people_write_them(tmp_path):
    days = pd.Series(pd.to_datetime(["2020-01-02", "2021-03-31", None, "2019-12-05"]))

    def encoded(values):
        dates.encode(dates.fit("day", values), values, out := np.zeros((len(days), 2)))
        return out

    assert encoded(pa.array(days))[:, 1].tolist() == [0, 0, 1, 0]
    for pattern in ("%Y-%m-%d", "%Y-%m-%dT00:00:00Z", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y %H:%M"):
        written = pa.array(days.dt.strftime(pattern), pa.string())
        np.testing.assert_array_equal(encoded(written), encoded(pa.array(days)))
    with pytest.raises(InputError, match="which part is its month"):
        dates.fit("day", pa.array(["01/02/2020", "03/04/2020"]))


def test_a_gap_among_numbers_is_filled_and_changes_no_other_fingerprint():
    X, truth, known = clusters()
    rows = pd.DataFrame(X).assign(label=np.where(known, truth, np.nan))
    gappy = rows.copy()
    gappy.iloc[50, 4] = np.nan
    whole, filled = (sslspark.run(each, features_col="*") for each in (rows, gappy))
    assert filled.to_pandas()["prediction"].tolist() == truth.tolist()
    one, other = (load(f"{run.folder}/_graph/vertices")["_fingerprint"] for run in (whole, filled))
    assert np.flatnonzero(one.to_numpy() != other.to_numpy()).tolist() == [50]
    assert sslspark.predict(whole, gappy).to_pandas()["prediction"][50] == truth[50]
    assert sslspark.run(gappy, features_col="*", skip_invalid=True).facts.invalid == 1


@pytest.mark.parametrize(
    "alike",
    [
        ([7, None, 0], [7.0, np.nan, -0.0], [" 7", "NA", "0"], pa.array([7, None, 0], pa.int8())),
        ([0.1, 2e-9], ["0.1", "2e-9"], pa.array([0.1, 2e-9], pa.float32())),
        ([2**60, 2**60 + 1, 7], [str(2**60), str(2**60 + 1), "7"]),
        ([True, False, None], ["true", "false", ""]),
        (["7", "007", "seven", "1e999"],),
    ],
)
def test_a_fingerprint_tells_values_apart_whatever_their_type_or_companions(alike):
    first, *others = (fingerprints.of_any(["x"], [pa.array(each)]).tolist() for each in alike)
    alone = [fingerprints.of_any(["x"], [pa.array([value])])[0] for value in alike[0]]
    assert len(set(first)) == len(first)
    assert all(each == first for each in (alone, *others))


def test_a_pattern_spares_an_id_and_an_empty_column_among_numbers():
    rows = pd.DataFrame(clusters()[0]).assign(CustomerId=np.arange(90) * 1_000, notes=None)
    assert sslspark.knn_graph(rows, features_col="*").facts.feature_cols == list("012345")
    skipping = sslspark.knn_graph(customers(), features_col="*", skip_invalid=True)
    assert skipping.facts.invalid == 12


def test_a_vector_and_a_text_beside_other_columns(tmp_path):
    X, (texts, _) = clusters(120)[0], tiny_model.messages(120)
    rows = customers().assign(vector=list(X), note=["", *texts[1:]], more=[{"a": 1}] * 120)
    model = tiny_model.write(tmp_path / "model")
    with sslspark.run(rows, features_col="*", model=model) as result:
        said = result.to_pandas()
    assert said["prediction"].tolist() == TRUTH
    assert "note" in said
    assert "vector" not in said
    rows.at[7, "vector"] = X[7, :5]
    with pytest.raises(InputError, match=r"vectors of 6 .* a vector of 5 .* at id 7"):
        sslspark.knn_graph(rows, features_col="*", model=model)


def test_wide_sparse_rows_keep_their_distances_and_the_graph_keeps_their_axes(tmp_path):
    words = (20 * KIND[:, None] + np.random.default_rng(0).integers(20, size=(120, 10))) * 10**7
    counts = sparse.csr_array((np.ones(1200), (np.arange(1200) // 10, words.ravel())), (120, 10**9))
    _, X = encoded(counts, tmp_path)
    dense = np.array([np.bincount(row // 10**7, minlength=60) for row in words])
    np.testing.assert_allclose(pdist(X), pdist(dense), atol=1e-3)
    first = sslspark.run(counts[:90], labels=pd.DataFrame({"id": range(9), "label": TRUTH[:9]}))
    grown = sslspark.add(first, counts[90:105])
    assert sslspark.predict(grown, counts[105:]).to_pandas()["prediction"].tolist() == TRUTH[105:]


def test_an_estimator_takes_a_mixed_frame():
    X = customers().drop(columns="label").rename(columns={"plan": "label", "customer": "id"})
    model = pickle.loads(pickle.dumps(LabelSpreading().fit(X[:100], customers()["label"][:100])))
    assert model.predict(X[100:]).tolist() == TRUTH[100:]


def test_only_a_copy_of_the_label_gives_it_away():
    random = np.random.default_rng(0)
    labels = (random.random(200) < 0.2).astype(int)
    assert leaks.gives_away(7 - labels, labels)
    assert leaks.gives_away(np.r_[1 - labels[0], labels[1:]], labels)
    assert not leaks.gives_away(labels ^ (random.random(200) < 0.05), labels)
    assert not leaks.gives_away(np.arange(200), labels)
    assert not leaks.gives_away(np.zeros(200, int), (np.arange(200) < 1).astype(int))


@pytest.mark.parametrize("id_", [7, None])
def test_rows_that_all_have_one_id_are_refused_though_the_sample_misses_it(id_, monkeypatch):
    monkeypatch.setattr(fitting, "SAMPLE_ROWS", 1)
    with pytest.raises(InputError, match="an id of its own, but 'id' has only a few"):
        sslspark.knn_graph(customers().assign(id=id_), features_col="plan,spent")


def test_a_schema_is_not_made_again_for_each_column_of_a_wide_table(tmp_path, monkeypatch):
    made, selected = [], arrow_tables.selected
    monkeypatch.setattr(arrow_tables, "selected", lambda *given: made.append(1) or selected(*given))
    wide = pd.DataFrame(np.random.default_rng(0).random((20, 100))).assign(plan=["a", "b"] * 10)
    encoded(wide, tmp_path)
    assert 0 < len(made) < 20
