"""The command line and the config file. Nothing here imports Spark, so `--help` is instant."""

import argparse
import difflib
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from sslspark import __version__
from sslspark.errors import InputError
from sslspark.settings import (
    ALPHA,
    EXPLAINED_ROWS,
    FEATURES,
    FIT,
    ID,
    LABEL,
    MAX_UNREACHED,
    MODEL,
    REMEMBERED,
    RISK,
    SHEET_ROWS,
    GraphSettings,
    Options,
    SolveSettings,
    flag,
)


class Option(NamedTuple):
    """`kind` is str, int or float for one value, bool for a flag, and list for a repeated one."""

    name: str
    kind: type
    value: str
    help: str

    def add_to(self, parser: argparse.ArgumentParser) -> None:
        name = flag(self.name)
        if self.kind is bool:  # what a run remembers must have a way back
            action: Any = (
                argparse.BooleanOptionalAction if self.name in REMEMBERED else "store_true"
            )
            parser.add_argument(name, action=action, help=self.help)
        elif self.kind is list:
            parser.add_argument(name, action="append", metavar=self.value, help=self.help)
        else:
            parser.add_argument(name, type=self.kind, metavar=self.value, help=self.help)


COLUMNS = [
    Option("id-col", str, "NAME", f"the id column ({ID}, or else rows are numbered from 0)"),
    Option(
        "features-col",
        str,
        "NAMES",
        f"a vector column, columns a,b,c or 'px_*', or '*' for all ({FEATURES})",
    ),
    Option("text-col", list, "NAME", "this column is text, to embed"),
    Option("model", str, "NAME|DIR", f"a sentence model, on Hugging Face or in a folder ({MODEL})"),
    Option("skip-invalid", bool, "", "keep rows with bad features, with status invalid"),
]
GRAPH = [
    Option("neighbors", int, "K", f"neighbours for each row ({GraphSettings.neighbors})"),
    Option("metric", str, "NAME", f"euclidean or cosine ({GraphSettings.metric})"),
    Option(
        "scale",
        str,
        "RULE",
        f"auto, standard or none: divide each feature by its spread ({GraphSettings.scale})",
    ),
    Option("sigma", float, "S", "weigh by exp(-d²/S²) (local scaling)"),
    Option("exact", bool, "", "find exact neighbours at any size"),
]
UNLABELED = Option("unlabeled", str, "VALUE", "a value that means no label, such as -1, or none")
TASK = Option("task", str, "NAME", "a label is one of some classes, any tags, or values (classes)")
LABEL_COLUMN = [
    Option("label-col", str, "NAME", f"the label column, in the input or in --labels ({LABEL})"),
    UNLABELED,
]
CLASSES = Option("classes", str, "A,B|FILE", "refuse any other label")
LABELS = [
    TASK,
    Option("labels", list, "FILE", "a sheet, a table or a run; a later one corrects an earlier"),
    Option("guesses", list, "FILE", "labels that may be wrong, from a model or a rule"),
    Option("test", list, "FILE", "a random sample with true labels, to keep and never to spread"),
    Option("rename", list, "OLD=NEW", "rename a class, or merge it into NEW; OLD= drops it"),
    CLASSES,
    Option("new-class", list, "NAME", "this class is meant, though its name is nearly another's"),
]
LABELS_ID = Option("id-col", str, "NAME", "the id column in --labels (the graph's, or id)")
EDGES = [
    Option("src-col", str, "NAME", "an edge's first end (src)"),
    Option("dst-col", str, "NAME", "an edge's other end (dst)"),
    Option("weight-col", str, "NAME", "an edge's weight (weight, or else 1)"),
]
LINKS = [*GRAPH, Option("edges", str, "FILE", "your own links among the rows, by id"), *EDGES]
BLOCKS = Option("blocks", int, "N", "solve in this many blocks (from the data's size)")
SOLVE = [
    Option("method", str, "NAME", f"auto, spreading or harmonic ({SolveSettings.method})"),
    Option("alpha", float, "A", f"how far labels spread, from 0 to 1 ({ALPHA})"),
    Option("mu", float, "M", "the same as --alpha 1/(1+M)"),
    Option(
        "fit",
        str,
        "ROWS",
        f"put the fit term on all rows, or the labeled ones ({FIT})",
    ),
    Option(
        "priors",
        str,
        "RULE",
        f"auto, none, uniform, labels, or ok=0.98,fraud=0.02 ({SolveSettings.priors})",
    ),
    Option("open", bool, "", "some rows are of no labelled class: give them status other"),
    Option("tol", float, "T", "stop when no row changes by more (1e-3 to 1e-6, by the method)"),
    Option(
        "max-rounds", int, "N", f"fail if the solve takes more rounds ({SolveSettings.max_rounds})"
    ),
    Option("engine", str, "NAME", f"blocks, or pregel for GraphFrames ({SolveSettings.engine})"),
    BLOCKS,
    Option("top", int, "N", f"classes kept in scores; 0 keeps all ({SolveSettings.top})"),
]
COUNT = Option("n", int, "N", f"rows in the sheet ({SHEET_ROWS})")
SOURCES = Option("n", int, "N", f"labelled rows to show ({EXPLAINED_ROWS})")
ONLY = Option("only", list, "CLASS", "list the labels of this class alone")
DISCARD = Option("discard-labels", bool, "", "start afresh even if that drops labels that OUT has")
OVERWRITE = Option("overwrite", bool, "", "replace what sslspark wrote there before")
ENCODING = Option("encoding", str, "NAME", "of a text file (UTF-8, or its byte-order mark's)")
EVERYWHERE = [
    Option("config", str, "FILE", "a TOML file of options, with a [spark] table"),
    Option("memory", str, "SIZE", "the most memory to use, such as 4G (from the machine)"),
    Option("master", str, "URL", "run on this Spark master, or sc://… for Connect (no Spark)"),
    Option("conf", list, "K=V", "run on Spark, with this setting"),
    Option("json", bool, "", "print the summary as one JSON object"),
    Option("verbose", bool, "", "show the blend, every round, Spark's own log, and stack traces"),
]
SUGGEST = [
    Option("random", bool, "", "draw a uniform sample, as a test set"),
    Option("find", str, "CLASS", "the rows likeliest to be of this class"),
    Option("seed", int, "N", "draw the same random rows again (new ones, for --random)"),
]
TRUTH = [
    Option("truth", str, "FILE", "ids and true labels, as a sheet or a table (the test rows)"),
    Option("truth-col", str, "NAME", "its label column (truth, or else the run's label column)"),
]
PROMISE = [
    Option("accuracy", float, "SHARE", "the share that must be right, such as 0.95"),
    Option("risk", float, "CHANCE", f"that the promise is false ({RISK})"),
]
GATE = Option(
    "max-unreached", float, "SHARE", f"the share of rows that may have no label ({MAX_UNREACHED})"
)
PAGE = [
    Option("port", int, "N", "serve the page on this port of 127.0.0.1 (any that is free)"),
    Option("no-browser", bool, "", "only print the page's address"),
]
PICTURES = Option("pictures", str, "DIR", "show the pictures that a column's paths lead to in here")
DEMO_LABEL = Option("label", bool, "", "label the digits yourself, in a browser")

COMMANDS: dict[str, tuple[str, str, list[Option]]] = {
    "demo": (
        "[OUT]",
        "the whole job, on handwritten digits",
        [DEMO_LABEL, *PAGE, *GRAPH, *SOLVE, OVERWRITE],
    ),
    "label": (
        "[FEATURES] OUT",
        "label in a browser, from new rows or in a run",
        [*PAGE, PICTURES, *COLUMNS, *LABEL_COLUMN, TASK, CLASSES, *LINKS, *SOLVE, ENCODING],
    ),
    "run": (
        "FEATURES OUT",
        "graph, then propagate",
        [*COLUMNS, *LABEL_COLUMN, *LABELS, *LINKS, *SOLVE, ENCODING, OVERWRITE, DISCARD],
    ),
    "graph": (
        "FEATURES GRAPH",
        "link each row to its neighbours",
        [*COLUMNS, *LABEL_COLUMN, *LINKS, ENCODING, OVERWRITE],
    ),
    "propagate": (
        "GRAPH [OUT]",
        "spread labels over a graph or an edge list; or go on with a run, given alone",
        [*LABELS, *LABEL_COLUMN, LABELS_ID, *EDGES, *SOLVE, ENCODING, OVERWRITE, DISCARD],
    ),
    "evaluate": ("OUT", "accuracy and class shares, from true labels", [*TRUTH, ENCODING]),
    "certify": (
        "OUT",
        "the rows of which an accuracy can be promised",
        [*PROMISE, *TRUTH, ENCODING],
    ),
    "suggest": (
        "OUT SHEET",
        "the rows most worth labelling next; OUT may be a graph",
        [COUNT, *SUGGEST, UNLABELED, TASK, BLOCKS, OVERWRITE],
    ),
    "audit": ("OUT SHEET", "given labels and guesses that look wrong", [COUNT, BLOCKS, OVERWRITE]),
    "labels": ("OUT SHEET", "the given labels, as a sheet to correct", [ONLY, OVERWRITE]),
    "predict": (
        "OUT NEW_FEATURES NEW_OUT",
        "label new rows without solving again",
        [*COLUMNS, ENCODING, OVERWRITE],
    ),
    "add": (
        "OUT NEW_FEATURES",
        "link new rows, with any labels, into a run, and solve again",
        [*COLUMNS, *LABEL_COLUMN, *LABELS, *SOLVE, ENCODING],
    ),
    "explain": ("OUT ID", "the labelled rows that gave a row its answer", [SOURCES, BLOCKS]),
    "report": ("OUT PAGE", "one HTML page about a run", [*TRUTH, ENCODING, OVERWRITE]),
    "check": ("OUT", "exit 1 if rows lack labels, or theirs are of no use", [GATE]),
}
KNOWN = {o.name: o for _, _, options in COMMANDS.values() for o in (*options, *EVERYWHERE)}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **settings)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that `--classes -1,1` is a value

    def error(self, message: str) -> NoReturn:
        message = re.sub(r"=\S+", "=…", message) if "unrecognized" in message else message
        raise InputError(f"{message}. See `{self.prog} --help`.")


def _parser() -> _Parser:
    parser = _Parser(
        prog="sslspark", description="Label millions of rows from a few hundred labels."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (paths, purpose, options) in COMMANDS.items():
        command = commands.add_parser(
            name, help=purpose, description=f"{purpose}. Defaults are in brackets."
        )
        for path in paths.split():
            command.add_argument(
                path.strip("[]").lower(),
                metavar=path.strip("[]"),
                nargs="?" if "[" in path else None,
            )
        for option in (*options, *EVERYWHERE):
            option.add_to(command)
    return parser


def parse(arguments: Sequence[str] | None) -> Options:
    typed = vars(_parser().parse_args(arguments))
    config = typed.get("config")
    filed, table = ({}, None) if config is None else _read_config(config, typed["command"])
    spark = table or {}
    if typed.keys() & {"alpha", "mu"}:
        filed = {name: value for name, value in filed.items() if name not in ("alpha", "mu")}
    for setting in (*filed.get("conf", ()), *typed.get("conf", ())):
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError("--conf must be KEY=VALUE, but one has no '='. Add its value.")
        spark[key.strip()] = value
    chosen = Options(filed | typed)
    if spark or table is not None:
        chosen["conf"] = spark
    if isinstance(chosen.get("classes"), str):
        chosen["classes"] = _classes(chosen["classes"])
    return chosen


def _text(path: str, option: str) -> str:
    try:
        return Path(path).expanduser().read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{option} must be a text file in UTF-8, but {path} is not: {error}."
        ) from None


def _classes(given: str) -> list[str]:
    """A list, or a file with one class a line."""
    is_file = "," not in given or (len(given) < 250 and Path(given).is_file())
    names = _text(given, "--classes without a comma").splitlines() if is_file else given.split(",")
    return [name.strip() for name in names if name.strip()]


def _read_config(path: str, command: str) -> tuple[dict[str, Any], dict[str, str] | None]:
    """The options, and any [spark] table. One file serves every command: each takes its own."""
    try:
        table = tomllib.loads(_text(path, "--config"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"--config must be TOML, but {path} is not: {error}.") from None
    spark = table.pop("spark", None)
    chosen = {}
    own = {option.name for option in (*COMMANDS[command][2], *EVERYWHERE)}
    for key, value in table.items():
        name = key.replace("_", "-")
        if name not in KNOWN:
            close = difflib.get_close_matches(name, KNOWN, 1)
            fix = f"Did you mean {close[0]!r}?" if close else "Spark's settings go under [spark]."
            raise InputError(f"each key in {path} must be an option, but {key!r} is not. {fix}")
        if name in own:
            chosen[name.replace("-", "_")] = _converted(KNOWN[name], value, path)
    if spark is None:
        return chosen, None
    settings = _flattened(spark, "")
    return chosen, {(k if k.startswith("spark.") else f"spark.{k}"): v for k, v in settings}


def _converted(option: Option, value: Any, path: str) -> Any:
    """Numbers are checked with the settings. `classes` may be an array, and `priors` a table."""
    if option.kind is list:
        return [str(each) for each in (value if isinstance(value, list) else [value])]
    if option.kind is bool and not isinstance(value, bool):
        raise InputError(f"{option.name} must be true or false, but in {path} it is {value!r}.")
    if option.name in ("classes", "features-col", "priors") and isinstance(value, list | dict):
        return value
    return str(value) if option.kind is str else value


def _flattened(value: Any, key: str) -> Iterator[tuple[str, str]]:
    """TOML reads an unquoted `driver.memory` as nested tables."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flattened(inner, f"{key}.{name}" if key else name)
    else:
        yield key, str(value).lower() if isinstance(value, bool) else str(value)
