"""Estimators for scikit-learn. As there, a label of −1 means unlabelled. So do None, NaN and "".

For the regressor −1 is a value like any other, and only None and NaN mean that.

>>> from sslspark.sklearn import LabelSpreading
>>> model = LabelSpreading().fit(X, y)
>>> model.predict_proba(X[:2]).shape
(2, 3)
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from sslspark.annotations import vectors
from sslspark.api.labelling import predict, run
from sslspark.api.results import Result
from sslspark.errors import InputError
from sslspark.inputs import objects
from sslspark.inputs.columns import without_clashes
from sslspark.maths.arrays import Matrix, Vector
from sslspark.maths.calibration import SURE
from sslspark.runtime.embedded import EmbeddedRuntime
from sslspark.settings import (
    ALPHA,
    CLASSES,
    FIT,
    ID,
    LABEL,
    TAGS,
    VALUES,
    GraphSettings,
    LabelSettings,
    SolveSettings,
    memory_bytes,
)
from sslspark.store.format import PROBABILITIES, ROUGH

UNLABELED = -1
FLOATS = [np.float64, np.float32]


class _Estimator(BaseEstimator):
    """A fitted one keeps its run in a temporary folder, and a pickled one carries that folder."""

    memory: int | str | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _run(self, X: Any, labels: pa.Table, **options: Any) -> pa.Table:
        """X is validated. The `options` overrule the parameters."""
        own = {("fit" if k == "fit_term" else k): v for k, v in self.get_params().items()}
        own["features_col"] = "*" if isinstance(X, pa.Table) else None
        self._result = run(X, labels=labels, probabilities=True, **(own | options))
        self.n_iter_ = self._result.facts.rounds
        return self._result.to_arrow()

    def _answers(self, X: Any) -> pa.Table:
        check_is_fitted(self)
        X = self._validated(X, self._result.facts.settings.get("features_col") == "*", reset=False)
        with predict(self._result, X, probabilities=True) as predictions:
            return predictions.to_arrow()

    def _require(self, y: Any) -> None:
        if y is None:
            name = type(self).__name__
            raise InputError(f"{name} requires y to be passed, but the target y is None.")

    def _validated(self, X: Any, is_mixed: bool, reset: bool) -> Any:
        """A frame's every column is a feature, even one that is called `id` or `label`."""
        if not is_mixed:
            return validate_data(self, X, dtype=FLOATS, accept_sparse="csr", reset=reset)
        validate_data(self, X, skip_check_array=True, reset=reset)
        table = objects.as_arrow(pd.DataFrame(X).reset_index(drop=True), "X")
        return table.rename_columns([*without_clashes(table.column_names, [ID, LABEL]).values()])

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if result := state.pop("_result", None):
            files = (file.location for file in result.folder.files())
            state["_files"] = {f.url.removeprefix(f"{result.folder.url}/"): f.read() for f in files}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        files = state.pop("_files", None)
        super().__setstate__(state)
        if files:
            runtime = EmbeddedRuntime(memory_bytes(self.memory))
            workspace = runtime.workspace()
            for name, content in files.items():
                (workspace.location / "out" / name).write(content)
            self._result = Result(runtime, workspace.location / "out", workspace)


class _Propagation(ClassifierMixin, _Estimator):
    """y has a class for each row, or is an indicator matrix with a column for each tag."""

    _method: ClassVar[str]
    priors: Any
    unlabeled: Any = None  # these are what a model that was pickled without them has
    new_class: Sequence[Any] = ()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Sets `classes_`, and for X's rows `transduction_`, `label_distributions_`, `novelty_`."""
        X = self._validated(X, _is_mixed(X), reset=True)
        options: dict[str, Any] = {"unlabeled": "none", "new_class": ()}  # every code is meant
        if (Y := vectors.indicator_matrix(y)) is not None:
            check_consistent_length(X, Y)
            classes, labels = np.arange(Y.shape[1]), vectors.tag_lists(Y)
            options |= {"task": TAGS, "top": 0}
        else:
            rows, names = self._known(X, y)
            classes, codes = np.unique(names, return_inverse=True)
            labels, options["task"] = pa.table({"id": rows, "label": codes}), CLASSES
        if isinstance(self.priors, Mapping):
            codes_of = {name: code for code, name in enumerate(classes.tolist())}
            options["priors"] = {codes_of.get(k, k): v for k, v in self.priors.items()}
        answers = self._run(X, labels, method=self._method, **options)
        self.classes_ = classes
        self.transduction_, self.label_distributions_, self.novelty_ = self._read(answers)
        return self

    def predict(self, X: Any) -> Vector:
        """A class is −1 for a row that no label reaches, and with `open` for one of no class."""
        return self._read(self._answers(X))[0]

    def predict_proba(self, X: Any) -> Matrix:
        """Over `classes_`. A row's classes sum to 1, and are uniform if no label reaches it."""
        return self._read(self._answers(X))[1]

    def novelty(self, X: Any) -> Vector:
        """The chance that each row is of no labelled class. NaN if it is unreached, or has tags."""
        return self._read(self._answers(X))[2]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label in y. Tags must all be right."""
        check_is_fitted(self)
        if (Y := vectors.indicator_matrix(y)) is not None:
            rows = vectors.tag_lists(Y)["id"].to_numpy()
            is_right = (self.predict(X)[rows] == Y[rows]).all(axis=1)
        else:
            rows, truth = self._known(X, y, self.classes_.tolist())
            is_right = self.predict(X)[rows] == truth
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        return float(np.average(is_right, weights=weights))

    def _known(self, X: Any, y: Any, fitted: Sequence[Any] = ()) -> vectors.Known:
        self._require(y)
        column = column_or_1d(np.asarray(y), warn=True)
        check_consistent_length(X, column)
        known = vectors.filled(y)
        if known.labels.dtype != object:
            check_classification_targets(known.labels)
        task = CLASSES if known.labels.dtype.kind in "biuf" else None  # which are whole by now
        settings = LabelSettings(unlabeled=self.unlabeled, new_class=self.new_class, task=task)
        known = vectors.resolved(known, len(column), settings, fitted)
        _require_some(known.rows, len(column))
        return known

    def _read(self, rows: pa.Table) -> tuple[Vector, Matrix, Vector]:
        """The predictions, the chances and the novelty, in the shapes that y calls for."""
        chances = rows[PROBABILITIES].combine_chunks().flatten().to_numpy().reshape(len(rows), -1)
        if pa.types.is_list(rows["prediction"].type):
            return *self._indicators(chances), np.full(len(rows), np.nan)
        codes = rows["prediction"].fill_null(UNLABELED).to_numpy()
        labels = self.classes_[codes]
        if (codes == UNLABELED).any():
            labels = labels.astype(labels.dtype if labels.dtype.kind in "if" else object)
            labels[codes == UNLABELED] = UNLABELED
        return labels, chances.copy(), rows["novelty"].to_numpy().copy()

    def _indicators(self, chances: Matrix) -> tuple[Matrix, Matrix]:
        """With a column for every tag, even one that no row was given."""
        run, every = self._result.facts, np.zeros((len(chances), len(self.classes_)))
        every[:, run.classes] = chances
        return (every >= run.calibration.cutoff).astype(int), every.clip(SURE, 1 - SURE)


def _require_some(rows: Vector, every: int) -> None:
    if not len(rows):
        raise InputError(f"some rows need a label, but none of the {every:,} in y has one.")


def _is_mixed(X: Any) -> bool:
    """Whether it is a pandas frame with categories, dates or text."""
    return isinstance(X, pd.DataFrame) and not all(map(is_numeric_dtype, X.infer_objects().dtypes))


class LabelSpreading(_Propagation):
    """Zhou et al.'s (2004) label spreading. The parameters are the options of `sslspark run`.

    >>> LabelSpreading(neighbors=7, alpha=0.9).fit(X, y).transduction_[:6]
    array([0, 1, 2, 0, 1, 2])
    """

    _method = "spreading"

    def __init__(
        self,
        *,
        neighbors: int = GraphSettings.neighbors,
        metric: str = GraphSettings.metric,
        scale: str = GraphSettings.scale,
        sigma: float | None = None,
        exact: bool = False,
        alpha: float = ALPHA,
        fit_term: str = FIT,
        priors: Any = SolveSettings.priors,
        open: bool = False,
        tol: float | None = None,
        max_rounds: int = SolveSettings.max_rounds,
        memory: int | str | None = None,
        unlabeled: Any = None,
        new_class: Sequence[Any] = (),
    ) -> None:
        self.unlabeled, self.new_class = unlabeled, new_class
        self.neighbors, self.metric, self.scale = neighbors, metric, scale
        self.sigma, self.exact, self.open = sigma, exact, open
        self.alpha, self.fit_term, self.priors = alpha, fit_term, priors
        self.tol, self.max_rounds, self.memory = tol, max_rounds, memory


class _WithoutAlpha(_Propagation):
    def __init__(
        self,
        *,
        neighbors: int = GraphSettings.neighbors,
        metric: str = GraphSettings.metric,
        scale: str = GraphSettings.scale,
        sigma: float | None = None,
        exact: bool = False,
        priors: Any = SolveSettings.priors,
        open: bool = False,
        tol: float | None = None,
        max_rounds: int = SolveSettings.max_rounds,
        memory: int | str | None = None,
        unlabeled: Any = None,
        new_class: Sequence[Any] = (),
    ) -> None:
        self.unlabeled, self.new_class = unlabeled, new_class
        self.neighbors, self.metric, self.scale = neighbors, metric, scale
        self.sigma, self.exact, self.open = sigma, exact, open
        self.priors, self.tol, self.max_rounds, self.memory = priors, tol, max_rounds, memory


class HarmonicFunction(_WithoutAlpha):
    """Zhu, Ghahramani and Lafferty's (2003) harmonic function, with labels held fixed.

    >>> HarmonicFunction(metric="cosine").fit(X, y).classes_
    array([0, 1, 2])
    """

    _method = "harmonic"


class LabelBlending(_WithoutAlpha):
    """`--method auto`: spreading, blended with models of the features as held-out labels advise.

    >>> LabelBlending().fit(X, y).transduction_[:6]
    array([0, 1, 2, 0, 1, 2])
    """

    _method = "auto"


class LabelRegressor(RegressorMixin, _Estimator):
    """`--task values`. A row that no label reaches gets what its features say, or else the mean.

    >>> values = np.where(y == -1, np.nan, 2.5 * y)
    >>> LabelRegressor(method="harmonic").fit(X, values).transduction_[6:9].round(2)
    array([0. , 2.5, 5. ])
    """

    def __init__(
        self,
        *,
        method: str = SolveSettings.method,
        neighbors: int = GraphSettings.neighbors,
        metric: str = GraphSettings.metric,
        scale: str = GraphSettings.scale,
        sigma: float | None = None,
        exact: bool = False,
        tol: float | None = None,
        max_rounds: int = SolveSettings.max_rounds,
        memory: int | str | None = None,
    ) -> None:
        self.method, self.neighbors, self.metric, self.scale = method, neighbors, metric, scale
        self.sigma, self.exact = sigma, exact
        self.tol, self.max_rounds, self.memory = tol, max_rounds, memory

    def fit(self, X: Any, y: Any) -> Self:
        """Sets `transduction_`, and `intervals_` as `predict_interval` has them, for X's rows."""
        X = self._validated(X, _is_mixed(X), reset=True)
        rows, values = self._known(X, y)
        labels = pa.table({"id": rows, "label": values})
        answers = self._run(X, labels, task=VALUES, unlabeled="none")
        self.transduction_, self.intervals_ = answers[ROUGH].to_numpy().copy(), _intervals(answers)
        return self

    def predict(self, X: Any) -> Vector:
        return self._answers(X)[ROUGH].to_numpy().copy()

    def predict_interval(self, X: Any) -> Matrix:
        """Each row's `low` and `high`, which hold 90% of the truth. NaN if no label reaches it."""
        return _intervals(self._answers(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the rows that have a value in y."""
        rows, truth = self._known(X, y)
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        return float(r2_score(truth, self.predict(X)[rows], sample_weight=weights))

    def _known(self, X: Any, y: Any) -> vectors.Known:
        self._require(y)
        rules = {"ensure_2d": False, "ensure_all_finite": "allow-nan", "ensure_min_samples": 2}
        y = check_array(y, dtype=float, input_name="y", **rules)
        y = column_or_1d(y, warn=True)
        check_consistent_length(X, y)
        rows = np.flatnonzero(~np.isnan(y))
        _require_some(rows, len(y))
        return vectors.Known(rows, y[rows])


def _intervals(answers: pa.Table) -> Matrix:
    return np.c_[answers["low"].to_numpy(), answers["high"].to_numpy()]
