"""An estimator's y, read by the rules that hold for a column of labels."""

from collections.abc import Sequence
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from sslspark.annotations import classes
from sslspark.annotations.spelling import plain
from sslspark.errors import InputError
from sslspark.inputs.objects import is_from
from sslspark.maths.arrays import Matrix, Vector
from sslspark.settings import LabelSettings

BLANKS = ("nan", "<NA>", "-1", "-1.0")  # as they are printed
LISTS = {list, tuple, set, np.ndarray}


class Known(NamedTuple):
    """The rows of y that have a label, and those labels."""

    rows: Vector
    labels: Vector


def filled(y: Any) -> Known:
    """The entries of y but None, NaN, NA and −1. A pandas column's gaps make no floats of it."""
    if is_from("pandas", y, "Series", "ExtensionArray"):
        rows, values = np.flatnonzero(~np.asarray(y.isna())), np.asarray(y.dropna())
    else:
        values = np.asarray(y).ravel()
        rows = np.arange(len(values))
    if values.dtype.kind in "biuf":
        is_blank = np.isnan(values) | (values == -1)
        return Known(rows[~is_blank], values[~is_blank])
    types = np.frompyfunc(type, 1, 1)(values)
    is_blank = np.isin(values.astype(str), BLANKS) | (types == NoneType)
    labels = values[~is_blank]
    if not any(issubclass(kind, str) for kind in set(types[~is_blank])):
        labels = np.array(labels.tolist())
    return Known(rows[~is_blank], labels)


def resolved(y: Known, rows: int, settings: LabelSettings, fitted: Sequence[Any] = ()) -> Known:
    """y with one spelling for each class. Beside `fitted` classes, it is read as the truth is."""
    distinct, code, counts = np.unique(
        y.labels.astype(str), return_inverse=True, return_counts=True
    )
    texts = distinct.tolist()
    own = {plain(str(name)): name for name in fitted}
    kind = None if y.labels.dtype.kind in "biuf" else classes.TEXT
    values = dict(zip(texts, counts.tolist(), strict=True))
    sources = [
        classes.ValueCounts("the model", kind, dict.fromkeys(own, 0), settled=True),
        classes.ValueCounts(
            "y", kind, values, rows - len(code), is_column=True, is_aside=bool(own)
        ),
    ]
    found = classes.resolve(sources, rows, settings)
    place = np.array([found.meaning[1].get(text, -1) for text in texts], int)
    is_label = place[code] >= 0
    if kind is None:
        return Known(y.rows[is_label], y.labels[is_label])
    names = np.array(found.names, object if y.labels.dtype == object else str)
    return Known(y.rows[is_label], names[place[code[is_label]]])


def indicator_matrix(y: Any) -> Matrix | None:
    """If y has several columns, with NaN for any gap."""
    if sparse.issparse(y):
        y = y.toarray()
    cells = np.asarray(y, object if isinstance(y, list | tuple) else None)
    if cells.ndim == 1 and cells.dtype == object and set(map(type, cells)) & LISTS:
        raise InputError(
            "tags must be a matrix with a column for each, but y has lists. Convert them with "
            "scikit-learn's MultiLabelBinarizer, or give them to sslspark.run."
        )
    if cells.ndim != 2 or cells.shape[1] < 2:
        return None
    return np.asarray(y.astype(float) if is_from("pandas", y, "DataFrame") else cells, float)


def tag_lists(Y: Matrix) -> pa.Table:
    """From an indicator matrix: each labelled row's `id`, and as `label` its columns with a 1."""
    is_blank = np.isnan(Y) | (Y == -1)
    rows = np.flatnonzero(~is_blank.all(axis=1))
    for row in rows[~np.isin(Y[rows], (0, 1)).all(axis=1)][:1]:
        raise InputError(
            "a matrix of tags must have 0 or 1 in each column, or -1 or NaN in all of an "
            f"unlabelled row, but row {row} has {np.setdiff1d(Y[row], (0, 1))[0]:g} beside others. "
            "Fill it in, or leave it all blank."
        )
    offsets = np.r_[0, np.cumsum(Y[rows].sum(axis=1))].astype(np.int32)
    return pa.table({"id": rows, "label": pa.ListArray.from_arrays(offsets, Y[rows].nonzero()[1])})
