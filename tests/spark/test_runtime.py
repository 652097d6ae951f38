import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

import sslspark
from sslspark.runtime.files import write_messages
from sslspark.runtime.messages import send, to_driver
from sslspark.spark import runtime as spark_runtime
from sslspark.spark.messages import partition_keys
from sslspark.store.format import MESSAGE_FOLDERS, Landmarks, Packed, Points, Scale, Top

from support import clusters, load, opener, save, table

X, TRUTH, KNOWN = clusters()


def scan(spark, folder, work, files=1):
    inputs = opener(spark, folder)
    for number in range(files):
        save(folder / f"in/{number}.parquet", {"id": [0]})
    return inputs.runtime, inputs.runtime.scan(work, inputs.table(inputs.files(folder / "in"), ""))


@pytest.mark.portable
@pytest.mark.parametrize("partitions", [1, 8, 61])
def test_each_partition_is_one_of_sparks(spark, partitions):
    keys = F.explode(F.lit(partition_keys(partitions))).alias("key")
    found = spark.range(1).select(keys).select(F.pmod(F.hash("key"), F.lit(partitions))).collect()
    assert [row[0] for row in found] == list(range(partitions))


@pytest.mark.usefixtures("unmapped")
def test_a_scan_too_large_for_one_batch_does_not_go_to_one_task(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(spark_runtime, "SINGLE_TASK_SCAN_BYTES", 100_000)

    def ran_on(size):
        sent = [send(0, Scale(np.ones(size), 0, 0))]
        runtime, messages = scan(spark, tmp_path, lambda _: sent)
        saved, _ = runtime.save(messages, "scan")
        return runtime.run(lambda on, messages: (messages, on.NAME), saved, str(size), 1, str)[1]

    assert (ran_on(100), ran_on(100_000)) == ("embedded", "spark")


@pytest.mark.parametrize("few", [pytest.param(512, marks=pytest.mark.portable), 2])
def test_large_messages_outlast_the_shelves_that_they_came_from(spark, tmp_path, monkeypatch, few):
    monkeypatch.setattr("sslspark.spark.messages.FEW_FILES", few)

    def added(inbox):
        yield send(inbox.partition, Scale(inbox.one(Scale).row + 1, 0, 0))

    def seen(inbox):
        yield to_driver(Scale(inbox.one(Scale).row.sum(), inbox.partition, 0))

    sent = [send(to, Scale(np.ones(50_000), 0, 0)) for to in range(3)]
    runtime, messages = scan(spark, tmp_path, lambda _: sent)
    first, _ = runtime.save(runtime.step(added, 3, runtime.step(added, 3, messages)), "first")
    second, _ = runtime.save(first, "second")
    runtime.drop("first")
    assert len(list((tmp_path / "scratch").rglob("*-Scale"))) == 3
    runtime.store(second, folder := runtime.locate(tmp_path / "stored"), Scale)
    runtime.drop("second")
    sums = runtime.step(seen, 3, runtime.step(added, 3, runtime.load(folder, Scale)))
    for _ in range(2):
        assert runtime.collect(sums).all(Scale) == [Scale(200_000, to, 0) for to in range(3)]


def test_two_shares_of_one_step_are_both_saved(spark, tmp_path):
    sent = [send(0, Scale(1, 2, 3)), send(0, Landmarks(4, 5)), send(0, Packed(6))]
    runtime, messages = scan(spark, tmp_path, lambda _: sent)
    saved, _ = runtime.save(messages.only(Scale) + messages.only(Landmarks), "saved")
    found = runtime.collect(saved)
    assert [found.all(kind) for kind in (Scale, Landmarks, Packed)] == [[(1, 2, 3)], [(4, 5)], []]


def test_messages_that_only_spark_can_load_are_saved_too(spark, tmp_path):
    sent = [send(to, Scale(np.full(50_000, to), 0, 0)) for to in range(3)]
    runtime, _ = scan(spark, tmp_path, list)
    write_messages(tmp_path / "stored" / MESSAGE_FOLDERS[Scale], 0, sent)
    loaded = runtime.load(runtime.locate(tmp_path / "stored"), Scale)
    found = runtime.collect(runtime.save(loaded, "saved")[0]).all(Scale)
    assert [each.row.sum() for each in found] == [0, 50_000, 100_000]


@pytest.mark.classic
def test_a_step_on_saved_messages_takes_no_shuffle(spark, tmp_path):
    runtime, messages = scan(spark, tmp_path, lambda _: [send(1, Scale(1, 2, 3))])
    for given, shuffles in (messages, 1), (runtime.save(messages, "saved")[0], 0):
        stepped = runtime.step(lambda inbox: map(to_driver, inbox.all(Scale)), 3, given)
        plan = stepped.rows._jdf.queryExecution().executedPlan().toString()
        assert plan.count("Exchange") == shuffles
        assert runtime.collect(stepped).all(Scale) == [Scale(1, 2, 3)]


def test_equal_messages_stay_apart_and_a_repeated_task_writes_the_same_bytes(spark, tmp_path):
    sent = [send(0, Scale(1, 2, 3))]
    runtime, messages = scan(spark, tmp_path, lambda _: sent, files=2)
    assert sorted(messages.rows.collect()) == sorted(messages.rows.collect())

    def count(on, messages):
        return messages, len(on.collect(messages).all(Scale))

    assert runtime.run(count, messages, "count", 1, int)[1] == 2


@pytest.mark.portable
@pytest.mark.classic
@pytest.mark.usefixtures("unmapped")
def test_cached_messages_are_not_shuffled_again(spark, tmp_path):
    sent = [send(1, Scale(1, 2, 3))]
    runtime, messages = scan(spark, tmp_path, lambda _: sent)
    messages, _ = runtime.save(messages, "saved")
    with runtime.cached(messages, 3) as cached:
        stepped = runtime.step(lambda _: [], 3, messages, cached)
        plan = stepped.rows._jdf.queryExecution().executedPlan().toString()
    assert "Exchange" not in plan.split("InMemoryTableScan")[0].split("FlatMapCoGroups")[1]


@pytest.mark.portable
def test_a_dataframe_whose_ids_depend_on_the_plan_is_read_once(spark, tmp_path):
    rows = table(X, TRUTH, KNOWN, id=None, truth=TRUTH)
    df = spark.read.parquet(str(save(tmp_path / "in.parquet", rows)))
    df = df.repartition(4).withColumns({"id": F.monotonically_increasing_id(), "no": F.lit(None)})
    with sslspark.run(df) as result, sslspark.predict(result, df.drop("label")) as again:
        for scored in result.scored, again.scored:
            assert scored.where("prediction = truth").count() == len(X)


def test_each_runtime_goes_on_from_the_other_with_the_same_schema_and_answer(spark, tmp_path):
    carried = {
        "when": pa.array(np.arange(90) * 1000, pa.timestamp("ns", "Asia/Tokyo")),
        "big": np.arange(90, dtype=np.uint64),
        "tags": pa.array([["a"]] * 90, pa.large_list(pa.large_string())),
    }
    path, found = save(tmp_path / "in", table(X, TRUTH, KNOWN, id=None, **carried)), []
    for number, (first, second) in enumerate([(None, spark), (spark, None)]):
        out, more = tmp_path / str(number), pa.table({"id": [50], "label": [2]})
        assert sslspark.run(path, out, spark=first).facts.runtime == ("embedded", "spark")[number]
        sslspark.propagate(out, more, out=out, spark=second)
        found.append(load(out))
    assert str(found[0].schema.types) == str(found[1].schema.types)
    assert found[0]["prediction"].to_pylist() == TRUTH.tolist()
    assert (
        found[0].drop_columns(["scores"]).to_pydict()
        == found[1].drop_columns(["scores"]).to_pydict()
    )


@pytest.mark.portable
def test_a_step_is_not_run_for_messages_that_it_cannot_have_sent(spark, tmp_path):
    sent = [send(0, Scale(1, 2, 3))]
    runtime, scales = scan(spark, tmp_path, lambda _: sent)
    failing = runtime.step(lambda _: 1 / 0, 1, scales).only(Top)
    assert runtime.collect((failing + scales).only(Scale)).all(Scale) == [Scale(1, 2, 3)]
    assert Points not in runtime.collect((failing + failing).only(Points))
