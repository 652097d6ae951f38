"""What runs in a browser: the labelling page, and the report, which shares its views.

    index.html, main.js    the labelling page: its `screens/`, and the `controls/` of each task
    report/                the report
    views/, styles/        what both show

These are ES modules, and are served as they are. Users' text reaches them only as JSON, and
`views/dom.js` sets it only as text.
"""

import base64
import hashlib
import posixpath
import re
from pathlib import Path
from string import Template
from typing import Any

import msgspec

FOLDER = Path(__file__).parent
REPORT_STYLES = ("base", "rows", "report")
IMPORT = re.compile(r'(?<= from ")\.[^"]+')


def report(contents: dict[str, Any]) -> str:
    """One file, which holds its styles and its modules."""
    modules: dict[str, str] = {}
    _gather("report/main.js", modules)
    parts = {
        "styles": "".join(_read(f"styles/{name}.css") for name in REPORT_STYLES),
        "imports": _json({"imports": modules}),
        "contents": _json(contents),
    }
    nonce = hashlib.sha256(parts["contents"].encode()).hexdigest()  # which no text in it can know
    return Template(_read("report/index.html")).substitute(parts, nonce=nonce)


def _gather(name: str, modules: dict[str, str]) -> None:
    """A module in a data: address has no folder, so its imports go by name, through a map."""

    def by_name(found: re.Match[str]) -> str:
        imported = posixpath.normpath(posixpath.join(posixpath.dirname(name), found[0]))
        _gather(imported, modules)
        return imported

    if name not in modules:
        modules[name] = ""
        code = IMPORT.sub(by_name, _read(name)).encode()
        modules[name] = f"data:text/javascript;base64,{base64.b64encode(code).decode()}"


def _json(value: Any) -> str:
    """With no `<`, it cannot end the element that holds it."""
    return msgspec.json.encode(value, enc_hook=float).decode().replace("<", "\\u003c")


def _read(name: str) -> str:
    return (FOLDER / name).read_text("utf-8")
