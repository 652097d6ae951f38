"""Estimators for scikit-learn. As there, a label of −1 means unlabelled. So do None, NaN and "".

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
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from sslspark.annotations import vectors
from sslspark.api.labelling import predict, run
from sslspark.api.results import Result, Scored
from sslspark.errors import InputError
from sslspark.inputs import objects
from sslspark.inputs.columns import without_clashes
from sslspark.maths.arrays import Matrix, Vector
from sslspark.runtime.embedded import EmbeddedRuntime
from sslspark.settings import (
    ALPHA,
    FIT,
    ID,
    LABEL,
    GraphSettings,
    LabelSettings,
    SolveSettings,
    memory_bytes,
)
from sslspark.tasks.classes.output import PROBABILITIES

UNLABELED = -1
FLOATS = [np.float64, np.float32]


class _Propagation(ClassifierMixin, BaseEstimator):
    """A fitted one keeps its run in a temporary folder, and a pickled one carries that folder."""

    _method: ClassVar[str]
    memory: int | str | None
    unlabeled: Any = None  # these are what a model that was pickled without them has
    new_class: Sequence[Any] = ()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Sets `classes_`, and for X's rows `transduction_`, `label_distributions_`, `novelty_`."""
        X = self._validated(X, _is_mixed(X), reset=True)
        rows, names = self._known(X, y)
        classes, codes = np.unique(names, return_inverse=True)
        labels = pa.table({"id": rows, "label": codes})
        options = {("fit" if k == "fit_term" else k): v for k, v in self.get_params().items()}
        options |= {"unlabeled": "none", "new_class": ()}  # every code is a class
        options["features_col"] = "*" if isinstance(X, pa.Table) else None
        if isinstance(options["priors"], Mapping):
            codes_of = {name: code for code, name in enumerate(classes.tolist())}
            options["priors"] = {codes_of.get(k, k): v for k, v in options["priors"].items()}
        self._result = run(X, labels=labels, method=self._method, probabilities=True, **options)
        self.classes_ = classes
        self.n_iter_ = self._result.facts.rounds
        self.transduction_, self.label_distributions_, self.novelty_ = self._read(self._result)
        return self

    def predict(self, X: Any) -> Vector:
        """−1 for a row that no label reaches, and with `open` for one of no labelled class."""
        return self._predict(X)[0]

    def predict_proba(self, X: Any) -> Matrix:
        """Over `classes_`, summing to 1. Uniform for a row that no label reaches."""
        return self._predict(X)[1]

    def novelty(self, X: Any) -> Vector:
        """The chance that each row is of no labelled class. NaN for one that no label reaches."""
        return self._predict(X)[2]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label in y."""
        check_is_fitted(self)
        rows, truth = self._known(X, y, self.classes_.tolist())
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        return float(np.average(self.predict(X)[rows] == truth, weights=weights))

    def _known(self, X: Any, y: Any, fitted: Sequence[Any] = ()) -> vectors.Known:
        if y is None:
            name = type(self).__name__
            raise InputError(f"{name} requires y to be passed, but the target y is None.")
        column = column_or_1d(np.asarray(y), warn=True)
        check_consistent_length(X, column)
        known = vectors.filled(y)
        if known.labels.dtype != object:
            check_classification_targets(known.labels)
        settings = LabelSettings(unlabeled=self.unlabeled, new_class=self.new_class)
        known = vectors.resolved(known, len(column), settings, fitted)
        if not len(known.rows):
            raise InputError(
                f"some rows need a label, but none of the {len(column):,} in y has one."
            )
        return known

    def _validated(self, X: Any, is_mixed: bool, reset: bool) -> Any:
        """A frame's every column is a feature, even one that is called `id` or `label`."""
        if not is_mixed:
            return validate_data(self, X, dtype=FLOATS, accept_sparse="csr", reset=reset)
        validate_data(self, X, skip_check_array=True, reset=reset)
        table = objects.as_arrow(pd.DataFrame(X).reset_index(drop=True), "X")
        return table.rename_columns([*without_clashes(table.column_names, [ID, LABEL]).values()])

    def _predict(self, X: Any) -> tuple[Vector, Matrix, Vector]:
        check_is_fitted(self)
        X = self._validated(X, self._result.facts.settings.get("features_col") == "*", reset=False)
        with predict(self._result, X, probabilities=True) as predictions:
            return self._read(predictions)

    def _read(self, scored: Scored) -> tuple[Vector, Matrix, Vector]:
        rows = scored.to_arrow()
        codes = rows["prediction"].fill_null(UNLABELED).to_numpy()
        labels = self.classes_[codes]
        if (codes == UNLABELED).any():
            labels = labels.astype(labels.dtype if labels.dtype.kind in "if" else object)
            labels[codes == UNLABELED] = UNLABELED
        chances = rows[PROBABILITIES].combine_chunks().flatten().to_numpy()
        return labels, chances.reshape(len(rows), -1).copy(), rows["novelty"].to_numpy().copy()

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
