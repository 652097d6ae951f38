"""What a user may choose, with the defaults, the valid ranges and the limits."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, TypeVar

from sslspark.errors import InputError

MAX_ROWS = 2**31 - 1  # vertex numbers are 32-bit
MAX_DIMENSIONS = 16_384  # an Arrow batch of 10,000 such rows of float64 stays under 2 GiB
MAX_NEIGHBORS = 200
MAX_CLASSES = 10_000
MAX_LABELS = 1_000_000  # different values, or sets of tags: the driver lists them
MAX_SCORES = 10**11  # rows x classes: 400 GB of work files
MAX_BLOCKS = 4_096
MAX_SHEET_ROWS = 10_000

LEAST_MEMORY = 2**30

ID, FEATURES, LABEL = "id", "features", "label"  # the columns' usual names
MODEL = "all-MiniLM-L6-v2"
SHEET_ROWS, EXPLAINED_ROWS = 50, 5
ALPHA = 0.99
FIT = "all"
MAX_UNREACHED = 0.01
RISK = 0.05

TASKS = CLASSES, TAGS, VALUES = "classes", "tags", "values"
METRICS = ("euclidean", "cosine")
SCALES = ("auto", "standard", "none")
METHODS = ("auto", "spreading", "harmonic")
FITS = ("all", "labeled")
PRIORS = ("auto", "none", "uniform", "labels")
ENGINES = ("blocks", "pregel")


def flag(option: str) -> str:
    return f"--{option}" if len(option) > 1 else f"-{option}"


def check_whole(option: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(
            f"{flag(option)} must be a whole number from {low:,} to {high:,}, but it is {value!r}."
        )
    return int(value)


def check_between(option: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        span = f"above {low:g}" if math.isinf(high) else f"above {low:g} and below {high:g}"
        raise InputError(f"--{option} must be a number {span}, but it is {value!r}.")
    return float(value)


def memory_bytes(memory: int | str | None) -> int | None:
    """From a number of bytes, or from text such as `4G` or `1500M`."""
    if memory is None:
        return None
    size = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])(?:I?B)?)?", str(memory).strip().upper())
    count = int(float(size[1]) * 1024 ** " KMGT".index(size[2] or " ")) if size else 0
    if count < LEAST_MEMORY:
        raise InputError(f"--memory must be 1G or more, such as 1500M or 4G, but it is {memory!r}.")
    return count


def _check_choice(option: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"--{option} must be one of {', '.join(choices)}, but it is {value!r}.")


@dataclass
class FeatureSettings:
    """Where a table keeps its ids and features. Without `id_col`: `id`, or else row numbers.

    Without `features_col` they are the texts, or if there are none `features`.
    """

    id_col: str | None = None
    features_col: str | Sequence[str] | None = None
    skip_invalid: bool = False
    text_col: str | Sequence[str] = ()
    model: str | None = None

    def __post_init__(self) -> None:
        self.text_col = [self.text_col] if isinstance(self.text_col, str) else list(self.text_col)
        self.model = str(self.model) if self.model else None  # it may be a Path
        if self.features_col is None and not self.text_col:
            self.features_col = FEATURES


@dataclass
class EdgeSettings:
    """The columns of an edge list. Those not given are found by their usual names."""

    src_col: str | None = None
    dst_col: str | None = None
    weight_col: str | None = None


@dataclass
class GraphSettings:
    """How rows are linked and the links weighed."""

    neighbors: int = 10
    metric: str = "euclidean"
    sigma: float | None = None
    exact: bool = False
    scale: str = "auto"

    def __post_init__(self) -> None:
        self.neighbors = check_whole("neighbors", self.neighbors, 1, MAX_NEIGHBORS)
        _check_choice("metric", self.metric, METRICS)
        _check_choice("scale", self.scale, SCALES)
        if self.sigma is not None:
            self.sigma = check_between("sigma", self.sigma, 0, math.inf)


@dataclass
class LabelSettings:
    """Where the labels are, and which values are classes. Without `label_col`: `label`."""

    label_col: str | None = None
    unlabeled: Any = None
    classes: Sequence[Any] | None = None
    new_class: Sequence[Any] = ()
    rename: Mapping[Any, Any] | Sequence[str] = ()
    task: str | None = None  # by default classes, or tags if some row has a list of several

    def __post_init__(self) -> None:
        if self.task is not None:
            _check_choice("task", self.task, TASKS)
        if isinstance(self.new_class, str):
            self.new_class = [self.new_class]
        if isinstance(self.rename, str):
            self.rename = [self.rename]
        elif isinstance(self.rename, Mapping):
            pairs = self.rename.items()
            self.rename = {str(old): "" if new is None else str(new) for old, new in pairs}


@dataclass
class SolveSettings:
    """How labels spread, and how scores become predictions."""

    method: str = "auto"
    alpha: float | None = None
    mu: float | None = None
    fit: str | None = None
    priors: str | Mapping[Any, float] = "auto"
    tol: float | None = None
    max_rounds: int = 5_000
    engine: str = "blocks"
    blocks: int | None = None
    top: int = 5
    open: bool = False

    def __post_init__(self) -> None:
        _check_choice("method", self.method, METHODS)
        asks_for_spreading = (
            any(getattr(self, name) is not None for name in SPREADING_ONLY)
            or self.priors == "none"
            or self.engine == "pregel"
        )
        if self.method == "auto" and asks_for_spreading:
            self.method = "spreading"
        self.fit = FIT if self.fit is None else self.fit
        _check_choice("fit", self.fit, FITS)
        _check_choice("engine", self.engine, ENGINES)
        self.max_rounds = check_whole("max-rounds", self.max_rounds, 1, 1_000_000)
        self.top = check_whole("top", self.top, 0, MAX_CLASSES)
        if self.blocks is not None:
            self.blocks = check_whole("blocks", self.blocks, 1, MAX_BLOCKS)
        if self.tol is not None:
            self.tol = check_between("tol", self.tol, 1e-14, 1)
        if self.alpha is not None and self.mu is not None:
            raise InputError(
                f"--alpha and --mu set the same thing, but both are given "
                f"({self.alpha} and {self.mu}). Drop one."
            )
        if self.alpha is not None:
            self.alpha = check_between("alpha", self.alpha, 0, 1)
        if self.mu is not None:
            self.mu = check_between("mu", self.mu, 1e-12, math.inf)
        if self.priors not in PRIORS:
            self.priors = _shares(self.priors)

    @property
    def damping(self) -> float:
        """α, however it was given."""
        return 1 / (1 + self.mu) if self.mu else self.alpha or ALPHA

    @property
    def system(self) -> str:
        """Which of the three linear systems the method and the fit term choose."""
        if self.method == "harmonic":
            return self.method
        return "labeled_fit" if self.fit == "labeled" else "spreading"

    @property
    def tolerance(self) -> float:
        """A blend reads scores more roughly than a user of the papers' own may."""
        if self.tol:
            return self.tol
        return 1e-3 if self.method == "auto" else 1e-4 if self.system == "spreading" else 1e-6


def _shares(priors: Any) -> dict[str, float]:
    """Known class shares, from a mapping or from `ok=0.98,fraud=0.02`."""
    try:
        is_text = isinstance(priors, str)
        pairs = [part.rsplit("=", 1) for part in priors.split(",")] if is_text else priors.items()
        shares = {str(name).strip(): float(share) for name, share in pairs}
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            f"--priors must be one of {', '.join(PRIORS)}, or shares such as "
            f"ok=0.98,fraud=0.02, but it is {priors!r}."
        ) from None
    total = sum(shares.values())
    if not (all(share > 0 for share in shares.values()) and abs(total - 1) <= 0.011):
        raise InputError(
            f"the shares in --priors must be above 0 and sum to 1, but {priors!r} sums to "
            f"{total:g}. Give each class once."
        )
    return shares


Settings = TypeVar("Settings")

# A run that goes on keeps its options, but for those that only say how the work was cut up.
REMEMBERED = {field.name for kind in (LabelSettings, SolveSettings) for field in fields(kind)}
REMEMBERED -= {"engine", "blocks", "new_class", "rename"}
SPREADING_ONLY = {"alpha", "mu", "fit"}


class Options(dict[str, Any]):
    """What the user chose, by name with underscores. Defaults live with the settings."""

    @classmethod
    def of(cls, given: Mapping[str, Any], *kinds: type) -> "Options":
        """From a function's keywords, which must be fields of these settings. None is no choice."""
        known = sorted({field.name for kind in kinds for field in fields(kind)})
        for name in given.keys() - set(known):
            raise InputError(f"a keyword must be one of {', '.join(known)}, but one is {name!r}.")
        return cls({name: value for name, value in given.items() if value is not None})

    def only(self, *names: str) -> dict[str, Any]:
        return {name: self[name] for name in names if name in self}

    def without(self, *names: str) -> "Options":
        return Options({name: value for name, value in self.items() if name not in names})

    def settings(self, kind: type[Settings]) -> Settings:
        return kind(**self.only(*(field.name for field in fields(kind))))  # type: ignore[arg-type]

    def over(self, remembered: Mapping[str, Any]) -> "Options":
        """These options, and any remembered ones that they neither replace nor make idle."""
        idle = {"alpha", "mu"} if self.keys() & {"alpha", "mu"} else set()
        if self.get("method", "spreading") != "spreading":
            idle |= SPREADING_ONLY
        if self.get("method") == "auto" and remembered.get("priors") == "none":
            idle.add("priors")
        kept = {k: v for k, v in remembered.items() if k in REMEMBERED - idle and v is not None}
        return Options(kept | self)
