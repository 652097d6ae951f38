"""The routes: the page's own files, its actions, a row's picture, and the table to download."""

import inspect
import logging
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from sslspark import page
from sslspark.errors import InputError, as_typed
from sslspark.live.timeline import Overtaken
from sslspark.review.export import FORMATS
from sslspark.server.actions import ACTIONS, Actions

log = logging.getLogger(__name__)

FOR_A_COMMAND_LINE = re.compile(r"(?<=\.) [A-Z][^.]* --[a-z].*")  # how to mend it, with a flag


def app_of(actions: Actions) -> Starlette:
    def picture(request: Request) -> Response:
        found = actions.picture(request.query_params.get("id", ""))
        return (
            Response(found.content, media_type=found.media_type) if found else Response(None, 404)
        )

    def download(request: Request) -> Response:
        folder = tempfile.mkdtemp(prefix="sslspark-")
        clear = BackgroundTask(shutil.rmtree, folder)
        try:
            actions.session.export(file := Path(folder, Path(request.url.path).name))
        except BaseException:
            shutil.rmtree(folder)
            raise
        return FileResponse(file, filename=file.name, background=clear)

    routes = [
        Route("/", lambda _: FileResponse(page.FOLDER / "index.html")),
        Route("/picture", picture),
        *(Route(f"/table{suffix}", download, methods=["POST"]) for suffix in FORMATS),
        *(Route(f"/do/{n}", _endpoint(getattr(actions, n)), methods=["POST"]) for n in ACTIONS),
        Mount("/page", StaticFiles(directory=page.FOLDER)),
    ]
    handlers = {InputError: _refused, msgspec.DecodeError: _refused, Exception: _failed}
    return Starlette(routes=routes, exception_handlers=handlers)


def _endpoint(action: Callable[..., Any]) -> Callable[[Request], Any]:
    """A request's JSON is checked against the action's signature."""
    fields: list[Any] = [
        (each.name, each.annotation, *([] if each.default is each.empty else [each.default]))
        for each in inspect.signature(action).parameters.values()
    ]
    keywords = msgspec.defstruct(action.__name__, fields, forbid_unknown_fields=True)

    async def endpoint(request: Request) -> Response:
        given = msgspec.structs.asdict(msgspec.json.decode(await request.body(), type=keywords))
        return _json(await run_in_threadpool(action, **given))

    return endpoint


def _refused(_: Request, error: Exception) -> Response:
    message = FOR_A_COMMAND_LINE.sub("", as_typed(error))
    facts = {
        "error": message[0].upper() + message[1:],
        "may_be_meant": "--new-class" in as_typed(error),
    }
    return _json(facts, 409 if isinstance(error, Overtaken) else 400)


def _failed(_: Request, error: Exception) -> Response:
    log.warning("a request failed: %s", error)
    return _json({"error": f"That failed: {as_typed(error) or type(error).__name__}"}, 500)


def _json(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")
