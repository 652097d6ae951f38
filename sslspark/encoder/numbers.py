"""Numbers. A gap takes the median, and beside other kinds of column a flag as well."""

import numpy as np
import pyarrow as pa
from msgspec import structs

from sslspark.encoder import gaps, scaling
from sslspark.inputs import cells, vectors
from sslspark.inputs.cells import NOT_A_MEASURE, PLAIN_NUMBER, Mask
from sslspark.maths.arrays import Matrix, Vector
from sslspark.store.encoding import NUMBER, Column

HOLDS = "finite numbers"
# What a spreadsheet makes of a number: 1,200.13, 1 200, $5, (12), −12, 12-, 7% or #DIV/0!
GROUPED = r"(\d{1,3}([,.'’\p{Zs}]\d{3})+|\d+)([.,]\d+)?"
DRESSED = rf"[-−+(]*[$€£¥]?\p{{Zs}}?[-−]?{GROUPED}\p{{Zs}}?[$€£¥%)-]*$|#[A-Z/0]+[!?]?$|#+$"
MOSTLY = 0.8
CODES = 0.02  # of the values. With more leading zeros than this they are codes, and not slips
FEW_LEVELS = 12  # such as 1, 2, 3 and 4+, which are a category
LINEAR_SPREADS = 2  # farther from the median a value grows as its logarithm


def are_written(text: pa.Array) -> bool:
    """Whether texts, with no gaps, are numbers but for a few strays. Codes such as 007 are not."""
    distinct = text.unique()
    share = max(
        cells.matches(each, f"{PLAIN_NUMBER}|{DRESSED}").mean() for each in (text, distinct)
    )
    if share < MOSTLY or cells.matches(text, NOT_A_MEASURE).mean() > CODES:
        return False
    strays = distinct.filter(~cells.matches(distinct, PLAIN_NUMBER))
    are_levels = len(strays) and cells.matches(strays, r"[<>]?=?\d+ ?[+a-z-]|[<>]").all()
    return not (are_levels and len(distinct) <= FEW_LEVELS)


def fit(name: str, values: pa.Array) -> Column:
    return measured(Column(name, NUMBER), _read(values))


def measured(column: Column, x: Vector) -> Column:
    """With the centre and the spread of these values, and a place for a flag if some are NaN."""
    known = x[np.isfinite(x)]
    (centre,), (spread,) = scaling.centres_and_spreads(known[None] if len(known) else np.eye(1))
    width = 2 if len(known) < len(x) else 1
    return structs.replace(column, width=width, centre=float(centre), spread=float(spread) or 1)


def faults(column: Column, values: pa.Array) -> Mask:
    if vectors.is_number(values.type):
        return np.isinf(_read(values))
    return cells.mask(gaps.written(values).is_valid()) & ~np.isfinite(_read(values))


def encode(column: Column, values: pa.Array, out: Matrix) -> None:
    on_one_scale(column, _read(values), out)


def on_one_scale(column: Column, x: Vector, out: Matrix) -> None:
    """An outlier is drawn in, so that it neither sets a distance alone nor loses its order."""
    is_gap = ~np.isfinite(x)
    x = np.where(is_gap, column.centre, x)
    if column.spread:
        x = LINEAR_SPREADS * np.arcsinh((x - column.centre) / (LINEAR_SPREADS * column.spread))
    out[:, 0] = x
    out[np.flatnonzero(is_gap), 1:] = 1


def _read(values: pa.Array) -> Vector:
    """NaN for a gap, and for what is no number."""
    if not vectors.is_number(values.type):
        values = cells.matching(gaps.written(values), PLAIN_NUMBER)
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
