"""The entry point: options in, a summary and an exit status out."""

import json
import logging
import os
import re
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any

from sslspark.cli import commands, startup
from sslspark.cli.commands import Reply
from sslspark.cli.console import redacted, showing_progress
from sslspark.cli.options import parse
from sslspark.cli.signals import Signals
from sslspark.errors import NOT_ON_WINDOWS, InputError, as_typed
from sslspark.settings import (
    MAX_SHEET_ROWS,
    GraphSettings,
    Options,
    SolveSettings,
    check_whole,
    memory_bytes,
)

ARGUMENT_PATHS = ("features", "graph", "out", "new_features", "new_out", "sheet", "page")
PATHS = (*ARGUMENT_PATHS, "labels", "edges", "guesses", "test", "truth")
OF_THE_PROCESS = ("config", "master", "conf", "json", "verbose")


def main(arguments: Sequence[str] | None = None) -> int:
    if sys.platform == "win32":
        print(f"error: {NOT_ON_WINDOWS}", file=sys.stderr)
        return 1
    options = Options()
    signals = Signals()
    try:
        options = parse(arguments)
        reply = _start(checked(options), signals)
    except (Exception, KeyboardInterrupt) as error:
        status, message = 1, f"error: {cause(error)}"
        if signals.status or isinstance(error, KeyboardInterrupt):
            status, message = signals.status or 130, "stopped. Run the same command to go on."
        elif isinstance(error, InputError):
            status = 2
        elif options.get("verbose"):
            message = traceback.format_exc()
        print(redacted(message, options.get("conf", {})), file=sys.stderr)
        return status
    for line in reply.lines:
        print(line, file=sys.stderr)
    if options.get("json"):
        print(json.dumps(reply.facts))
    elif reply.answer:
        print("\n".join(reply.answer))
    return reply.status


def checked(options: Options) -> Options:
    """Refuse what can be refused before any work starts."""
    options.settings(GraphSettings)
    options.settings(SolveSettings)
    memory_bytes(options.get("memory"))
    check_whole("n", options.get("n", 1), 1, MAX_SHEET_ROWS)
    if options["command"] == "certify" and "accuracy" not in options:
        raise InputError("certify needs the share that must be right. Add --accuracy 0.95.")
    return options


def execute(options: Options, spark: Any = None) -> Reply:
    own = {k: v for k, v in options.items() if k not in ("command", *OF_THE_PROCESS)}
    reply: Reply = getattr(commands, options["command"])(spark=spark, **own)
    if options.get("verbose") and reply.verbose:
        return reply._replace(lines=reply.verbose)
    return reply


def _start(options: Options, signals: Signals) -> Reply:
    verbose = options.get("verbose", False)
    if not verbose:
        warnings.simplefilter("ignore")
        logging.getLogger("py4j").setLevel(logging.CRITICAL + 1)
        logging.getLogger().addHandler(logging.NullHandler())
    signals.listen()
    with startup.loading():
        startup.put_off_pandas()
        session = _session(options)
        import_module("sslspark.api.results")  # and with it most of what any command needs
    with session as spark, showing_progress(verbose):
        signals.listen()  # again, since PySpark installs a handler of its own
        return execute(options, spark)


def _session(options: Options) -> AbstractContextManager:
    """A Spark session if something calls for one, and otherwise a context that gives None."""
    from sslspark.api.runtimes import needs_spark

    is_named = options.only("master", "conf") or "PYSPARK_GATEWAY_PORT" in os.environ
    if not (is_named or needs_spark(options.only(*PATHS).values(), options.get("engine"))):
        return nullcontext()
    from sslspark.spark.session import session

    startup.take_up_pandas()
    return session(options)


def cause(error: BaseException) -> str:
    """The lines of a failure that say what happened, without Spark's stack traces."""
    if type(error).__module__.split(".")[0] not in ("py4j", "pyspark"):
        return as_typed(error) or type(error).__name__
    lines = [line for line in str(error).splitlines() if line and not line[0].isspace()]
    telling = [line for line in lines if re.search(r"Error|Exception", line)] or lines or [""]
    ends = dict.fromkeys(line[:600] for line in (telling[0], telling[-1]))
    return "\n".join(["Spark failed. Add --verbose for its log.", *ends])
