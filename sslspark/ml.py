"""Estimators for pyspark.ml. This module's path is part of their saved format.

>>> from sslspark.ml import LabelSpreading
>>> model = LabelSpreading(featuresCol="features", labelCol="label").fit(df)
>>> model.transform(new_df).columns[-3:]
['rawPrediction', 'probability', 'prediction']
"""

from abc import abstractmethod
from typing import Any, Self

from pyspark.ml import Estimator, Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.param import Param, Params, TypeConverters, shared
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWritable,
    DefaultParamsWriter,
)
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sslspark.api.labelling import predict, run
from sslspark.api.results import Predictions, Result
from sslspark.errors import InputError
from sslspark.inputs.columns import require
from sslspark.settings import ALPHA, CLASSES, FIT, MAX_CLASSES, VALUES, GraphSettings, SolveSettings
from sslspark.spark.cluster import is_connect
from sslspark.spark.hadoop import HadoopLocation
from sslspark.spark.runtime import SparkRuntime
from sslspark.spark.tables import column
from sslspark.store.format import PROBABILITIES, ROUGH

KEY = "_sslspark_key"


def _param(name: str, doc: str, convert: Any) -> Param:
    return Param(Params._dummy(), name, doc, convert)


class _Params(
    shared.HasFeaturesCol,
    shared.HasLabelCol,
    shared.HasPredictionCol,
    shared.HasMaxIter,
    shared.HasTol,
):
    neighbors = _param("neighbors", "neighbours for each row", TypeConverters.toInt)
    metric = _param("metric", "euclidean or cosine", TypeConverters.toString)
    scale = _param("scale", "auto, standard or none", TypeConverters.toString)
    sigma = _param("sigma", "a fixed width for the weights", TypeConverters.toFloat)
    exact = _param("exact", "search exactly at any size", TypeConverters.toBoolean)
    unlabeled = _param("unlabeled", "the value that means no label, or none", str)
    sentenceModel = _param("sentenceModel", "embeds featuresCol, as text", TypeConverters.toString)
    skipInvalid = _param("skipInvalid", "keep rows with bad features", TypeConverters.toBoolean)

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(
            neighbors=GraphSettings.neighbors,
            metric=GraphSettings.metric,
            exact=False,
            scale=GraphSettings.scale,
            skipInvalid=False,
            maxIter=SolveSettings.max_rounds,
        )
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        """Set params by name.

        >>> LabelSpreading().setParams(neighbors=5).getOrDefault("neighbors")
        5
        """
        return self._set(**{name: value for name, value in params.items() if value is not None})

    def setFeaturesCol(self, value: str) -> Self:
        return self._set(featuresCol=value)

    def setLabelCol(self, value: str) -> Self:
        return self._set(labelCol=value)

    def setPredictionCol(self, value: str) -> Self:
        return self._set(predictionCol=value)

    def _value(self, name: str) -> Any:
        return self.getOrDefault(name) if self.hasParam(name) and self.isDefined(name) else None


class _ClassParams(_Params, shared.HasProbabilityCol, shared.HasRawPredictionCol):
    priors = _param("priors", "auto, none, uniform, labels or shares", TypeConverters.toString)
    open = _param("open", "predict nothing for rows of no labelled class", TypeConverters.toBoolean)
    noveltyCol = _param("noveltyCol", "if set, a column for novelty", TypeConverters.toString)
    newClass = _param("newClass", "classes that only look like slips", TypeConverters.toListString)

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self._setDefault(priors=SolveSettings.priors)

    def setProbabilityCol(self, value: str) -> Self:
        return self._set(probabilityCol=value)


class _ValueParams(_Params):
    method = _param("method", "auto, spreading or harmonic", TypeConverters.toString)
    lowCol = _param(
        "lowCol", "if set, a column for a 90% interval's start", TypeConverters.toString
    )
    highCol = _param("highCol", "if set, a column for its end", TypeConverters.toString)

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self._setDefault(method=SolveSettings.method)


class _SpreadingParams(_ClassParams):
    alpha = _param("alpha", "how far labels spread, from 0 to 1", TypeConverters.toFloat)
    fitTerm = _param("fitTerm", "fit all rows, or only the labeled", TypeConverters.toString)

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self._setDefault(alpha=ALPHA, fitTerm=FIT)


class _Model(Model, _Params, DefaultParamsReadable, DefaultParamsWritable):
    result: Result
    _outputs: list[Predictions]

    def _holding(self, result: Result) -> Self:
        self.result, self._outputs = result, []
        return self

    def _transform(self, dataset: DataFrame) -> DataFrame:
        """Rows are matched by 96 bits of hash of their features, so they need no id."""
        name = require(dataset.columns, [self.getFeaturesCol()], "featuresCol", "the input")
        key = F.concat_ws(":", F.xxhash64(column(name)), F.hash(column(name)))
        rows = dataset.select(key.alias("id"), column(name).alias("features"))
        rows = rows.dropDuplicates(["id"])
        skip_invalid = self._value("skipInvalid")
        output = predict(self.result, rows, probabilities=True, skip_invalid=skip_invalid)
        self._outputs.append(output)
        scored = output.scored
        added = self._added(scored)
        added.pop("", None)
        if clashes := sorted(added.keys() & set(dataset.columns)):
            raise InputError(
                f"a model adds new columns, but the input already has {clashes[0]!r}. "
                "Drop it, or give the new column another name, as with predictionCol."
            )
        answers = scored.select(
            F.col("id").alias(KEY), *(value.alias(n) for n, value in added.items())
        )
        return dataset.join(answers, key == F.col(KEY), "left").drop(KEY)

    @abstractmethod
    def _added(self, scored: DataFrame) -> dict[str, Column]:
        """By name. One whose name is empty is not wanted."""

    def close(self) -> None:
        """Free the model's temporary files, and those of what it transformed, before exit does.

        >>> LabelSpreading().fit(df).close()
        """
        for stored in (self.result, *self._outputs):
            stored.close()

    def write(self) -> DefaultParamsWriter:
        return _ModelWriter(self)

    @classmethod
    def read(cls) -> DefaultParamsReader:
        return _ModelReader(cls)


class _ClassModel(_Model, _ClassParams):
    @property
    def classes(self) -> list[Any]:
        """The class at each place of the probability vector.

        Labels 0, 1, 2, … are their own places, as Spark's evaluators expect.

        >>> LabelSpreading().fit(df).classes
        [0, 1, 2]
        """
        names = self.result.facts.classes
        are_places = all(type(name) is int and 0 <= name < MAX_CLASSES for name in names)
        return list(range(names[-1] + 1)) if are_places else names

    def _added(self, scored: DataFrame) -> dict[str, Column]:
        prediction = F.col("prediction")
        if isinstance(scored.schema["prediction"].dataType, T.NumericType):
            prediction = F.coalesce(prediction.cast("double"), F.lit(float("nan")))
        probability = array_to_vector(self._probabilities())
        return {
            self.getRawPredictionCol(): probability,
            self.getProbabilityCol(): probability,
            self.getPredictionCol(): prediction,
            self._value("noveltyCol") or "": F.col("novelty"),
        }

    def _probabilities(self) -> Column:
        """From a place for each of the run's classes to one for each of `classes`."""
        places = {name: place for place, name in enumerate(self.result.facts.classes)}
        chances = (f"{PROBABILITIES}[{places[n]}]" if n in places else "0D" for n in self.classes)
        return F.expr(f"array({', '.join(chances)})")


def _run_folder(spark: SparkSession, path: str) -> str:
    """Beside the params that Spark writes. Its working folder may not be Python's."""
    return f"{path if is_connect(spark) else HadoopLocation(spark, path).url}/run"


class _ModelWriter(DefaultParamsWriter):
    instance: _Model

    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        self.instance.result.write(_run_folder(self.sparkSession, path))


class _ModelReader(DefaultParamsReader):
    def load(self, path: str) -> _Model:
        """The model gets a copy of its files, so that it can be saved over the same path."""
        model: _Model = super().load(path)
        runtime = SparkRuntime(self.sparkSession)
        workspace = runtime.workspace()
        folder = workspace.location / "run"
        runtime.copy(runtime.locate(_run_folder(self.sparkSession, path)), folder)
        return model._holding(Result(runtime, folder, workspace))


class LabelSpreadingModel(_ClassModel, _SpreadingParams):
    """Gives fitted rows their own scores, and new rows their neighbours'.

    A numeric prediction is a double, and NaN where no label reaches.

    >>> LabelSpreading().fit(df).transform(new_df).count() == new_df.count()
    True
    """


class HarmonicFunctionModel(_ClassModel):
    """As `LabelSpreadingModel`, for `HarmonicFunction`.

    >>> HarmonicFunction().fit(df).classes
    [0, 1, 2]
    """


class LabelBlendingModel(_ClassModel):
    """As `LabelSpreadingModel`, for `LabelBlending`.

    >>> LabelBlending().fit(df).classes
    [0, 1, 2]
    """


class LabelRegressorModel(_Model, _ValueParams):
    """A row that no label reaches gets what its features say, or else the mean, and no interval.

    >>> LabelRegressor(lowCol="low", highCol="high").fit(df).transform(new_df).columns[-3:]
    ['prediction', 'low', 'high']
    """

    def _added(self, scored: DataFrame) -> dict[str, Column]:
        ends = {self._value(f"{end}Col") or "": F.col(end) for end in ("low", "high")}
        return {self.getPredictionCol(): F.col(ROUGH)} | ends


class _Estimator(Estimator, _Params, DefaultParamsReadable, DefaultParamsWritable):
    _model: type[_Model]

    @abstractmethod
    def _options(self, label_type: T.DataType) -> dict[str, Any]:
        """The method and the task."""

    def _fit(self, dataset: DataFrame) -> _Model:
        features = require(dataset.columns, [self.getFeaturesCol()], "featuresCol", "the input")
        label = require(dataset.columns, [self.getLabelCol()], "labelCol", "the input")
        rows = dataset.select(column(features).alias("features"), column(label).alias("label"))
        linking = {
            name: self._value(name) for name in ("neighbors", "metric", "scale", "sigma", "exact")
        }
        solving = {
            name: self._value(name) for name in ("alpha", "priors", "open", "tol", "unlabeled")
        }
        solving |= {"fit": self._value("fitTerm"), "max_rounds": self.getMaxIter()}
        solving["new_class"] = self._value("newClass")
        if model := self._value("sentenceModel"):
            linking |= {"text_col": "features", "model": model}
        solving |= self._options(rows.schema["label"].dataType)
        result = run(rows, skip_invalid=self._value("skipInvalid"), **linking, **solving)
        return self._copyValues(self._model())._holding(result)


class _Classifier(_Estimator, _ClassParams):
    _method: str

    def _options(self, label_type: T.DataType) -> dict[str, Any]:
        """Doubles that are plainly measurements are still refused."""
        task = None if isinstance(label_type, T.FractionalType) else CLASSES
        return {"method": self._method, "task": task}


class LabelSpreading(_Classifier, _SpreadingParams):
    """Zhou et al.'s (2004) label spreading. A null or NaN label means unlabelled.

    >>> model = LabelSpreading(neighbors=7, alpha=0.9).fit(df)
    """

    _method, _model = "spreading", LabelSpreadingModel


class HarmonicFunction(_Classifier):
    """Zhu, Ghahramani and Lafferty's (2003) harmonic function, with labels held fixed.

    >>> model = HarmonicFunction(metric="cosine").fit(df)
    """

    _method, _model = "harmonic", HarmonicFunctionModel


class LabelBlending(_Classifier):
    """`--method auto`: spreading, blended with models of the features as held-out labels advise.

    >>> model = LabelBlending(noveltyCol="novelty").fit(df)
    """

    _method, _model = "auto", LabelBlendingModel


class LabelRegressor(_Estimator, _ValueParams):
    """`--task values`. A null or NaN label means unlabelled.

    >>> model = LabelRegressor(method="harmonic").fit(df)
    """

    _model = LabelRegressorModel

    def _options(self, label_type: T.DataType) -> dict[str, Any]:
        return {"method": self._value("method"), "task": VALUES}
