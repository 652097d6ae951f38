"""Imports run one way, and only the Spark folder and ml.py import PySpark."""

import ast
from pathlib import Path

import sslspark

LAYERS = [
    {"__init__", "__main__"},
    {"cli"},
    {"ml", "sklearn", "server"},
    {"api"},
    {"spark"},
    {"live"},
    {"review"},
    {"model"},
    {"tasks"},
    {"evidence"},
    {"field"},
    {"annotations"},
    {"graph"},
    {"encoder"},
    {"inputs"},
    {"runtime"},
    {"store"},
    {"maths"},
    {"settings", "progress", "prose"},
    {"errors", "notebook", "page"},
    {"threads"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
PACKAGE = Path(sslspark.__file__).parent


def imports():
    """Each import, even within a function, with the part of the package that makes it."""
    for path in PACKAGE.rglob("*.py"):
        home = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((home, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((home, [*node.module.split("."), alias.name]) for alias in node.names)


def test_imports_run_one_way():
    own = {(home, name[1]) for home, name in imports() if name[0] == "sslspark" and name[1:]}
    upward = {(a, b) for a, b in own if b not in (a, "__version__") and DEPTH[b] <= DEPTH[a]}
    assert len(own) > 40
    assert upward == set()


def test_only_the_spark_folder_and_ml_import_pyspark():
    assert {home for home, name in imports() if name[0] in ("pyspark", "py4j")} == {"spark", "ml"}


def test_no_command_knows_of_tags_or_values():
    """They reach a task through its interfaces, so that a new one needs no change in them."""
    callers = {"cli", "server", "api", "live", "review", "model", "evidence", "field", "encoder"}
    named = {".".join(name[1:3]) for home, name in imports() if home in callers}
    assert "tasks.catalogue" in named
    assert named.isdisjoint({"tasks.tags", "tasks.values", "settings.TAGS", "settings.VALUES"})
