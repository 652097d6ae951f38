"""Label millions of rows from a few hundred labels, in process or on Spark.

>>> import sslspark
>>> with sslspark.run(df) as result:
...     result.write("labelled")
"""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

from sslspark.errors import KeywordsInLog

if TYPE_CHECKING:
    from sslspark.api.adding import add as add
    from sslspark.api.graphs import Graph as Graph
    from sslspark.api.graphs import knn_graph as knn_graph
    from sslspark.api.judging import certify as certify
    from sslspark.api.judging import check as check
    from sslspark.api.judging import evaluate as evaluate
    from sslspark.api.labelling import predict as predict
    from sslspark.api.labelling import propagate as propagate
    from sslspark.api.labelling import run as run
    from sslspark.api.reporting import report as report
    from sslspark.api.results import Predictions as Predictions
    from sslspark.api.results import Result as Result
    from sslspark.api.reviewing import audit as audit
    from sslspark.api.reviewing import explain as explain
    from sslspark.api.reviewing import labels as labels
    from sslspark.api.reviewing import suggest as suggest
    from sslspark.api.session import Session as Session
    from sslspark.errors import InputError as InputError
    from sslspark.errors import NotConverged as NotConverged
    from sslspark.review.sheet import Sheet as Sheet
    from sslspark.server.labelling import label as label

__version__ = "0.2.0"

# Names load on first use, so that `--help` is instant and an executor imports only its steps.
_HOMES = {
    **dict.fromkeys(("Graph", "knn_graph"), "api.graphs"),
    **dict.fromkeys(("predict", "propagate", "run"), "api.labelling"),
    **dict.fromkeys(("Predictions", "Result"), "api.results"),
    **dict.fromkeys(("audit", "explain", "suggest"), "api.reviewing"),
    **dict.fromkeys(("certify", "check", "evaluate"), "api.judging"),
    **dict.fromkeys(("InputError", "NotConverged"), "errors"),
    "label": "server.labelling",
    "labels": "api.reviewing",
    "report": "api.reporting",
    "add": "api.adding",
    "Session": "api.session",
    "Sheet": "review.sheet",
}
__all__ = list(_HOMES)

logging.getLogger(__name__).addHandler(KeywordsInLog())


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sslspark' has no attribute {name!r}")
    return getattr(import_module(f"sslspark.{_HOMES[name]}"), name)
