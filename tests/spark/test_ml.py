import subprocess
import sys

import numpy as np
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.evaluation import MulticlassClassificationEvaluator, RegressionEvaluator
from pyspark.ml.feature import VectorAssembler

from sslspark.ml import HarmonicFunction, LabelRegressor, LabelRegressorModel, LabelSpreading

from support import clean_environment, clusters, save, table

X, TRUTH, KNOWN = clusters()
COLUMNS = list("abcdef")
IN_A_NEW_PROCESS = """
import sys
from pyspark.ml import PipelineModel
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False).getOrCreate()
model = PipelineModel.load(sys.argv[1])
model.write().overwrite().save(sys.argv[1])
rows = model.transform(spark.read.parquet(sys.argv[2]))
print(model.stages[1].getOrDefault("alpha"), rows.where("prediction = truth").count())
"""


def flat(path, X, truth, known):
    return str(
        save(
            path,
            table(
                X,
                truth,
                known,
                features=None,
                truth=1.0 * truth,
                **dict(zip(COLUMNS, X.T, strict=True)),
            ),
        )
    )


def test_a_pipeline_saves_and_loads_in_a_new_process(spark, tmp_path):
    old, new = (
        flat(tmp_path / "old", X, TRUTH, KNOWN),
        flat(tmp_path / "new", *clusters(30, seed=1)),
    )
    stages = [VectorAssembler(inputCols=COLUMNS, outputCol="features"), LabelSpreading(alpha=0.9)]
    Pipeline(stages=stages).save(str(tmp_path / "pipeline"))
    model = Pipeline.load(str(tmp_path / "pipeline")).fit(spark.read.parquet(old))

    scored = model.transform(spark.read.parquet(old))
    assert (
        MulticlassClassificationEvaluator(labelCol="truth", metricName="accuracy").evaluate(scored)
        == 1
    )
    loss = MulticlassClassificationEvaluator(labelCol="truth", metricName="logLoss")
    assert loss.evaluate(scored) < np.log(3) / 2  # even probabilities lose log 3

    model.save(str(tmp_path / "model"))
    model.stages[1].close()
    environment = clean_environment(PYSPARK_PYTHON=sys.executable)
    arguments = [sys.executable, "-c", IN_A_NEW_PROCESS, tmp_path / "model", new]
    done = subprocess.run(arguments, capture_output=True, text=True, env=environment, cwd=tmp_path)
    assert done.stdout.split() == ["0.9", "30"], done.stderr


@pytest.mark.portable
def test_string_labels_repeated_rows_and_a_row_out_of_reach(spark, tmp_path):
    names = np.array(["c", "a", "b"])
    old = spark.read.parquet(str(save(tmp_path / "old", table(X, names[TRUTH], KNOWN, id=None))))
    model = HarmonicFunction(predictionCol="said").fit(old)
    new = save(tmp_path / "new", table(np.r_[X[[0, 0, 7]], 99 + X[:1]], TRUTH[:4], KNOWN[:4]))
    rows = model.transform(spark.read.parquet(str(new))).orderBy("id").collect()
    assert model.classes == ["a", "b", "c"]
    assert [row.said for row in rows] == ["c", "c", "a", None]
    np.testing.assert_allclose(
        [row.probability for row in rows], [*np.eye(3)[[2, 2, 0]], [1 / 3] * 3], atol=0.05
    )
    model.close()


@pytest.mark.classic
def test_the_regressor_is_saved_and_evaluated_as_any_other(spark, tmp_path):
    rows = spark.read.parquet(flat(tmp_path / "in.parquet", X, 2.5 * TRUTH - 1, KNOWN))
    rows = VectorAssembler(inputCols=COLUMNS, outputCol="features").transform(rows)
    LabelRegressor(method="harmonic", lowCol="low").fit(rows).save(str(tmp_path / "model"))
    found = LabelRegressorModel.load(str(tmp_path / "model")).transform(rows)
    assert found.columns[-2:] == ["prediction", "low"]
    assert RegressionEvaluator(labelCol="truth").evaluate(found) < 1e-3
