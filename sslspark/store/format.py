"""The stored format: every folder name, manifest field and stored message.

    GRAPH/                                  OUT/
      _graph.json   GraphManifest             _run.json   RunManifest
      vertices/     a row for each row        part-*      a row for each row
      edges/        with the user's ids       _labels/    each label, and its source
      _shards/      Adjacency, NeighbourGraph _scores/    Top, Field, Packed, PANEL
      _points/      Points, Landmarks, Scale  _guesses/   any guesses
      _encoder/     Axes, in encoding.py      _graph/     the graph, unless it lies elsewhere

A manifest's fields are stored by name, and a message's by position. A new field goes last and has
a default, which is what an older folder reads as. Anything else here needs a new FORMAT_VERSION
and a step in inputs/upgrade.py. tests/data holds folders in every released format.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa
from msgspec import Struct, field

from sslspark import __version__
from sslspark.maths.arrays import Matrix, Vector
from sslspark.settings import CLASSES, TAGS, VALUES
from sslspark.store.encoding import DATE, NUMBER, Encoding

FORMAT_VERSION = 3
FITTED_VERSION = 2  # a Packed model of any other is fitted again, and needs no migration
TABLE_COLUMNS = 250

GRAPH_FILE, RUN_FILE = "_graph.json", "_run.json"
VERTICES, EDGES, LABELS, INNER_GRAPH = "vertices", "edges", "_labels", "_graph"
GUESSES = "_guesses"
PANEL = "_scores/panel"  # some rows' earlier predictions, as MessagePack
SESSION_LABELS = "_session"  # that it has not saved yet. No manifest lists them.
WORK_FOLDER, JOURNAL = ".{}.sslspark", "journal"  # beside OUT: see publish.py

# Columns of `vertices/`, beside `id`, `degree` and the user's own.
VERTEX = "_vertex"  # copies share one; null for an invalid row
FINGERPRINT = "_fingerprint"  # a hash of the row's features
FEATURE = "_feature_{}"  # a feature that sheets show

# Columns of the output, after the user's own.
DECISIONS = ("prediction", "confidence", "scores", "status", "novelty")
DECISIONS_OF = {
    CLASSES: DECISIONS,
    TAGS: ("prediction", "confidence", "scores", "status"),
    VALUES: ("prediction", "low", "high", "status"),
}
PROBABILITIES, ROUGH = "probabilities", "rough_prediction"  # on request: unreached rows have these
STATUSES = ("labeled", "predicted", "unreached", "invalid", "other")

# Columns of `_labels/`, after `id`. The label is text, and empty where it was taken back or, in a
# test sample, never given. Tags are a JSON list.
# `earlier` has the last answer of each other sheet that labelled the row.
ROLES = ("given", "random", "test")
ANSWER = pa.struct({"label": pa.string(), "source": pa.int32()})
LEDGER = pa.schema(
    [*ANSWER, ("fingerprint", pa.int64()), ("role", pa.string()), ("earlier", pa.list_(ANSWER))]
)

# Columns of `_guesses/`, after `id`. The source is a place in the manifest's `guesses`.
GUESS_LEDGER = pa.schema({"label": pa.string(), "weight": pa.float64(), "source": pa.int32()})

# A stored message is one Arrow IPC stream, cut into pieces. `letter` tells messages apart.
MESSAGE_ROWS = pa.schema(
    {
        "to": pa.int32(),
        "tag": pa.string(),
        "sender": pa.int32(),
        "letter": pa.int64(),
        "piece": pa.int32(),
        "data": pa.binary(),
    }
)


class Adjacency(NamedTuple):
    """A shard's rows of W, in CSR form. Columns are vertex numbers."""

    indptr: Vector
    indices: Vector
    data: Vector


class NeighbourGraph(Adjacency):
    """The edges that the features give, where the Adjacency is the user's own."""


class Points(NamedTuple):
    """A shard's vertices in order of cell: cell i is `points[starts[i] : starts[i + 1]]`."""

    points: Matrix
    starts: Vector
    centres: Matrix


class Landmarks(NamedTuple):
    """Points of the space, and the shard that the region around each belongs to."""

    landmarks: Matrix
    shard: Vector


class Scale(NamedTuple):
    """For some of a shard's vertices, the distances to the k-th neighbour and to the first."""

    row: Vector
    sigma: Vector
    closest: Vector


class Top(NamedTuple):
    """A page of vertices: their best classes and scores, best first, and any given label.

    For tags the scores are chances, and for values they are the value, `low` and `high`. For both,
    `novelty` is how remote the row is from any label.
    """

    key: Vector
    order: Matrix
    scores: Matrix
    given: Vector
    novelty: Vector | None = None  # as log odds
    agreement: Vector | None = None  # the chance that a copy has that label; NaN for the usual one
    is_reached: Vector | None = None  # for tags and values, whose scores do not show it

    @property
    def reached(self) -> Vector:
        assert self.is_reached is not None
        return self.is_reached

    def best(self, count: int) -> "Top":
        """With only each row's first scores."""
        return self._replace(order=self.order[:, :count], scores=self.scores[:, :count])


class Field(NamedTuple):
    """A page of vertices, with their scores G for all classes as the solve left them."""

    vertex: Vector
    G: Matrix


class Packed(NamedTuple):
    """A run's fitted model, as the bytes of MessagePack."""

    data: Vector


MESSAGE_FOLDERS: dict[type, str] = {
    Adjacency: "_shards/adjacency",
    NeighbourGraph: "_shards/neighbours",
    Points: "_points/index",
    Landmarks: "_points/landmarks",
    Scale: "_points/scale",
    Top: "_scores/top",
    Field: "_scores/field",
    Packed: "_scores/findings",
}


@dataclass(frozen=True)
class Layout:
    """What the driver knows of a graph. Shard i has vertices `starts[i]` to `starts[i + 1]`."""

    starts: list[int]
    edges: int  # in both directions
    least_weight: float
    most_degree: float
    most_edges: int  # of one vertex

    @property
    def vertices(self) -> int:
        return self.starts[-1]

    @property
    def shards(self) -> int:
        return len(self.starts) - 1


class OwnEdges(Struct, frozen=True):
    """Of a graph whose rows have features and the user's own edges. Each row is a vertex."""

    neighbours: Layout  # of the NeighbourGraph
    unit: float  # the edges' total weight, over that graph's
    unknown: int  # edges that were left out, since no valid row has one of their ids
    unknown_id: str | None  # one such, as a message shows it
    rows_without: int  # any edge


class Scaling(Struct, frozen=True):
    """The stored points are (features − centre) / spread, and so must new ones be."""

    centre: list[float]
    spread: list[float]


class Manifest(Struct, kw_only=True, tag_field="kind"):
    """The JSON file that describes a folder, and marks it as whole."""

    FILE: ClassVar[str]
    MADE_BY: ClassVar[str]

    format_version: int = FORMAT_VERSION
    sslspark: str = __version__
    uid: str = field(default_factory=lambda: uuid.uuid4().hex)
    runtime: str = "spark"
    settings: dict[str, Any]
    rows: int
    numbered: bool = False  # the input had no ids, so its rows were numbered
    inputs: list[str] = []  # how each text file was read
    seconds: dict[str, float]
    files: list[str] = []
    sizes: list[int] = []  # of those files, in bytes


class GraphManifest(Manifest, kw_only=True, tag="graph"):
    FILE = GRAPH_FILE
    MADE_BY = "`sslspark graph`"

    source: str  # "features" or "edges"
    columns: dict[str, str]  # what each of the user's columns is called in `vertices/`
    layout: Layout
    copies: int = 0  # rows that share a vertex with an earlier one
    feature_cols: list[str] = []
    dimensions: int = 0
    encoding: Encoding = Encoding()
    scaling: Scaling | None = None  # of numbers that the encoding has left in their own units
    recall: float | None = None
    slack: list[float] | None = None  # between shards and between cells; None if exact
    waves: int = 1
    numbered_files: list[tuple[int, int]] = []  # each one's first number, and its rows
    own_edges: OwnEdges | None = None

    @property
    def is_standardised(self) -> bool:
        return self.scaling is not None or any(column.spread for column in self.encoding.columns)

    @property
    def is_table(self) -> bool:
        """Whether features came as columns, and too few to be pixels or an embedding's."""
        are_numbers = len(self.feature_cols) == self.dimensions and not self.encoding.columns
        return (self.encoding.is_table or are_numbers) and len(self.feature_cols) <= TABLE_COLUMNS

    @property
    def number_places(self) -> Sequence[int]:
        """Those of a table's point that hold a number or a date."""
        columns = self.encoding.columns
        firsts = accumulate((column.width for column in columns), initial=0)
        found = [
            at for column, at in zip(columns, firsts, strict=False) if column.kind in (NUMBER, DATE)
        ]
        return found if columns else range(self.dimensions)

    @property
    def invalid(self) -> int:
        return self.rows - self.copies - self.layout.vertices


class Calibration(Struct):
    """From scores to confidence. Hidden labels give `power`, `noise` and `copies`.

    Rows drawn at random then correct its log odds by `slope` and `shift`, which keeps its order.
    """

    calibrated: bool
    held_out: int
    power: float
    noise: float = 0.02  # the share of the hidden labels that seem to be given at random
    copies: float = 0.98  # the usual chance that a copy of a labelled row is of the same class
    sample: int = 0  # random rows
    slope: float = 1.0
    shift: float = 0.0
    border: float = 0.0  # the share of the rows that lie between classes, novelty aside
    separation: float = 0.0  # the usual row's margin, in those of rows with no structure
    cutoff: float = 0.5  # tags: the chance from which one is predicted
    stretch: float = 1.0  # values: the factor by which random rows have widened the intervals
    spread: float = 1.0  # values: the labels' standard deviation
    floor: float | None = None  # values: under which no answer lies


class Member(Struct):
    """One kind of evidence in a run's blend."""

    name: str
    weight: float
    held_out_accuracy: float | None


class Confusion(Struct):
    """How many hidden labels of one class were taken for another. Both are places in `classes`."""

    given: int
    taken_for: int
    count: int


class HeldOut(Struct):
    """How the run does on hidden labels. Accuracy is the mean over classes."""

    interval: list[float]
    chance: float
    no_better_than_chance: bool
    by_class: list[float | None]
    confusions: list[Confusion]


class Accuracy(Struct):
    """Of the predictions, on so many rows that were drawn at random."""

    estimate: float
    interval: list[float]
    rows: int
    commonest: float  # the share of those rows that their commonest class has
    agreement: float  # the share of them whose label is the prediction
    slips: float = 0.0  # the share of their labels that the estimate takes to be given at random


class Stability(Struct):
    """The share of the predictions that changed while the labels last grew by a good part."""

    labels_before: int
    labels: int
    changed: float
    is_settled: bool


class LabelSource(Struct, frozen=True):
    """Where some of a run's labels came from."""

    name: str
    is_column: bool = False  # of the rows, so a fresh start finds these labels again
    digest: str | None = None  # of a sheet's answers
    sheet: str | None = None  # the same for all versions of one sheet
    is_test: bool = False
    shows_labels: bool = False  # its labeller saw the given labels, as in a sheet from `audit`
    rows: int | None = None  # that the run had when it took this source in


class GuessSource(Struct):
    name: str
    guesses: int  # that are on valid rows
    overruled: int
    belief: float  # from 0, at chance, to 1


class Basis(Struct, frozen=True):
    """What a run's Packed model was fitted to."""

    version: int
    graph: str  # its uid
    vertices: int
    labels: int  # a digest
    hides_all: bool  # of those labels, in turn


class GraphLink(Struct):
    """`path` is a URL, or INNER_GRAPH. `relative` leads there from the run's own folder."""

    path: str
    uid: str
    relative: str | None = None


class ScoredManifest(Manifest, kw_only=True):
    FILE = RUN_FILE

    id_col: str
    label_col: str
    task: str = CLASSES
    classes: list[Any]  # or the tags. Values have none
    shares: list[float]  # of the rows that have a prediction
    labeled: int
    predicted: int
    unreached: int
    invalid: int
    other: int = 0
    novel_share: float | None = None  # the mean novelty of the rows that have no given label
    confidences: list[int] = []  # the predicted rows in each tenth of confidence
    calibration: Calibration
    retired: dict[str, str] = {}  # each class's new name, or "" if it was dropped

    @property
    def decisions(self) -> tuple[str, ...]:
        """The columns that it adds to the user's."""
        return DECISIONS_OF[self.task]


class RunManifest(ScoredManifest, kw_only=True, tag="run"):
    MADE_BY = "`sslspark run` or `propagate`"

    graph: GraphLink
    options: dict[str, Any] | None = None  # those of `settings` that the user chose
    label_source: str | None  # the graph's column that the labels began from
    sources: list[LabelSource] = []
    label_counts: list[int]
    skipped: int = 0
    random_labels: int = 0  # of `label_counts`, those on rows that were drawn at random
    random_skipped: int = 0  # likewise, of `skipped`
    test_labels: int = 0
    test_blanks: int = 0  # rows of the test sample that have no answer
    changed_labels: int = 0  # by the command that wrote it
    changed_examples: list[str] = []
    unmatched_labels: int
    classes_without_labels: list[Any]
    standardised: bool = False
    recall: float | None
    rounds: int
    changes: list[float]
    class_weights: list[float] | None
    cold_rounds: int = 0  # of a solve from nothing; 0 if no Field is stored
    pages: int
    class_factors: list[float] | None = None  # spreading's G times these gives its own scores
    guesses: list[GuessSource] = []
    blend: list[Member] = []
    held_out_accuracy: float | None = None
    held_out: HeldOut | None = None
    accuracy: Accuracy | None = None
    on_hidden: dict[str, float] | None = None  # tags and values: figures as `evaluate` has them
    on_random: dict[str, float] | None = None  # likewise, on rows that were drawn at random
    set_aside: list[float] = []  # values so far beyond the others that they do not spread
    basis: Basis | None = None
    stability: Stability | None = None

    own_edges: OwnEdges | None = None  # its graph's
    edge_share: float = 1.0  # of the weights that the labels spread over, where there are those


class PredictionManifest(ScoredManifest, kw_only=True, tag="prediction"):
    MADE_BY = "`sslspark predict`"

    run: str
