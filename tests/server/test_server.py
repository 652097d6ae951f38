"""The page's server, on loopback and with no browser: its guards, and what it gives."""

import http.client
import json
import os
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import pyarrow as pa
import pytest

import sslspark
from sslspark.cli.demo import pictured_digits
from sslspark.server.beginning import graph_or_run
from sslspark.server.serving import listener
from sslspark.settings import Options

from messages import ROWS, TEXTS, TRUTHS, X, rows, served, session_on
from support import BIN, clean_environment, load, refusal, save

PNG = pictured_digits()["picture"][0].as_py()


def request(address, path, body=None, token=True, **headers):
    _, host, _, query, _ = urlsplit(address)
    connection = http.client.HTTPConnection(host)
    path += ("&" if "?" in path else "?") + query if token else ""
    connection.request("GET" if body is None else "POST", path, body, headers)
    response = connection.getresponse()
    response.content = response.read()
    connection.close()
    return response


def do(address, action, **keywords):
    return json.loads(request(address, f"/do/{action}", json.dumps(keywords)).content)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with served(session_on(tmp_path_factory.mktemp("server") / "out", labels=9)) as address:
        yield address


@pytest.mark.parametrize("path", ["/", "/page/main.js", "/picture?id=0", "/do/start", "/table.csv"])
def test_nothing_is_served_without_the_token(address, path):
    body = "{}" if path.startswith(("/do", "/table")) else None
    wrong = f"sslspark-{urlsplit(address).port}=\xe9"
    for response in (
        request(address, path, body, token=False),
        request(address, path, body, token=False, Cookie=wrong),
        request(address[:-1], path, body),
    ):
        assert (response.status, response.getheader("Set-Cookie")) == (403, None)


def test_the_token_sets_a_cookie_that_scripts_cannot_read(address):
    response = request(address, "/")
    cookie, *attributes = response.getheader("Set-Cookie").split("; ")
    assert {"HttpOnly", "SameSite=Lax"} <= set(attributes)
    assert "default-src 'self'" in response.getheader("Content-Security-Policy")
    assert request(address, "/do/start", "{}", token=False, Cookie=cookie).status == 200


def test_another_host_or_origin_is_refused_even_with_the_token(address):
    host, answer = urlsplit(address).netloc, '{"ids": ["50"], "answer": "billing", "seen": 99}'
    assert host.startswith("127.0.0.1:")
    for name in "other.example", "127.0.0.1.other.example", "localhost.other.example:80":
        assert request(address, "/do/answer", answer, Host=name).status == 403
    for origin in "http://other.example", "null", "http://127.0.0.1:1", f"https://{host}":
        assert request(address, "/do/answer", answer, Origin=origin).status == 403
    assert do(address, "state")["state"]["labels"] == 9
    forwarded = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert request(address, "/do/state", "{}", **forwarded).status == 200


def test_it_serves_no_file_but_the_pages(address):
    assert "javascript" in request(address, "/page/main.js").getheader("Content-Type")
    for path in "/page/../errors.py", "/page/%2e%2e/errors.py", "/do/session", "/picture?id=0":
        assert request(address, path).status == 404


def test_a_bad_request_is_refused_in_words(address):
    assert "missing required field" in do(address, "answer", ids=["50"])["error"]
    assert "none has '999'" in do(address, "row", id="999")["error"]
    slip = do(address, "answer", ids=["50"], answer="Billing", seen=99)
    assert slip["may_be_meant"]
    assert slip["error"].endswith("'Billing'.")


def test_a_random_row_comes_with_no_suggestion(address):
    assert do(address, "ask")["row"].keys() == {"id", "cells", "is_random"}  # the tenth
    assert do(address, "ask", test=True)["row"] == do(address, "ask", test=True)["row"]


def test_a_test_row_never_shows_its_prediction(out):
    with served(session_on(out, labels=9)) as address:
        do(address, "answer", ids=["60"], answer="?", seen=99, test=True)
        assert do(address, "row", id="60")["row"].keys() == {"id", "cells", "row_role"}
        assert "60" not in do(address, "search", query={"label": "billing"})["ids"]


def test_a_second_look_is_blind_and_mixed_and_comes_once(out):
    session, slips = session_on(out, labels=9), {60: "delivery", 61: "billing"}
    session.label({row: TRUTHS["classes"][row] for row in range(60, 80)} | slips, test=True)
    with served(session) as address:
        rows = do(address, "second_look")["rows"]
        assert [row.keys() for row in rows] == [{"id", "cells", "is_random"}] * 4
        assert {"60", "61"} < (ids := {row["id"] for row in rows})
        do(address, "answer", ids=["60"], answer="delivery", seen=99, test=True)
        assert {row["id"] for row in do(address, "second_look")["rows"]} == ids - {"60"}


def test_a_confidence_is_shown_only_once_it_is_calibrated(out):
    with served(session := session_on(out, labels=3)) as address:
        assert "confidence" not in do(address, "row", id="99")["row"]
        session.label(dict(enumerate(TRUTHS["classes"][:60])))
        session.save()
        assert do(address, "row", id="99")["row"]["confidence"] > 0.5


def test_a_text_column_is_shown_as_text_however_short(out):
    texts = pa.table({"code": range(60), "text": ["red ant", "red bee", "big cat"] * 20})
    with served(sslspark.Session(sslspark.knn_graph(texts, text_col="text"), out)) as address:
        layout = do(address, "start")["layout"]
    assert (layout["columns"], layout["texts"]) == (["text", "code"], 1)


@pytest.mark.parametrize(
    "ids",
    [
        [2**62 + row for row in range(ROWS)],
        [f" a/{row}&é " for row in range(ROWS)],
        [bytes([255, row]) for row in range(ROWS)],
    ],
    ids=["long", "text", "bytes"],
)
def test_any_id_finds_its_row_again(out, ids):
    session = session_on(out, id=ids)
    with served(session) as address:
        row = do(address, "ask")["row"]
        do(address, "answer", ids=[row["id"]], answer="billing", seen=0)
        assert session.search(status="labeled").to_pylist() == [ids[TEXTS.index(row["cells"][0])]]


def test_pictures_come_only_from_under_the_named_folder(tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    for file in folder / "a.png", tmp_path / "private.png", tmp_path / "pictures2.png":
        file.write_bytes(PNG)
    (folder / "link.png").symlink_to(tmp_path / "private.png")
    (folder / "page.png").write_text("<svg onload=alert(1)>")
    inside = ["a.png", str(folder / "a.png")]
    others = ["../private.png", str(tmp_path / "pictures2.png"), "link.png", "page.png", "\0", None]
    paths = [*inside, *others, *["gone.png"] * (ROWS - 8)]
    with served(session_on(tmp_path / "out", path=paths), folder) as address:
        responses = [request(address, f"/picture?id={row}") for row in range(9)]
    assert [each.status for each in responses] == [200] * 2 + [404] * 7
    assert (responses[0].content, responses[0].getheader("Content-Type")) == (PNG, "image/png")
    with served(sslspark.Session(tmp_path / "out")) as address:
        assert request(address, "/picture?id=1").status == 404


def test_a_picture_may_be_as_hugging_face_keeps_it(out):
    with served(session_on(out, image=pa.array([{"bytes": PNG, "path": "a"}] * ROWS))) as address:
        assert request(address, do(address, "ask")["row"]["picture"]).content == PNG


def test_what_cannot_be_served_is_refused_first(tmp_path, out):
    session_on(out).close()
    other = save(tmp_path / "other.parquet", rows(text=TEXTS[::-1]))
    assert "made from others" in refusal(None, "label", other, out)
    moved = save(tmp_path / "moved.parquet", rows(features=X[::-1].tolist()))
    assert "made from others" in refusal(None, "label", moved, out)
    same = save(tmp_path / "same.parquet", rows())
    assert "made from others" in refusal(None, "label", same, out, "--neighbors", 3)
    assert "name an output too" in refusal(None, "label", same)
    assert "--text-col is for new rows" in refusal(None, "label", out, "--text-col", "text")
    assert "must be a folder" in refusal(None, "label", out, "--pictures", other)
    assert "a column of paths" in refusal(None, "label", out, "--pictures", tmp_path)
    with listener(0) as taken:
        assert "is free" in refusal(None, "label", out, "--port", taken.getsockname()[1])


@pytest.mark.parametrize("kind", ["gaps", "mixed", "unusable", "matrix"])
def test_the_same_rows_go_on_with_their_run(out, kind):
    gaps = {"a": [None, *X[1:, 0]], "b": X[:, 1]}
    source, options = {
        "gaps": (pa.table(gaps), {"features_col": "*"}),
        "mixed": (pa.table(gaps | {"c": ["x", "y"] * (ROWS // 2)}), {"features_col": "*"}),
        "unusable": (rows(features=[None, *X[1:].tolist()]), {"skip_invalid": True}),
        "matrix": (X, {}),
    }[kind]
    sslspark.Session(sslspark.knn_graph(source, **options), out).close()
    with graph_or_run(source, out, Options(options), None, None, None) as found:
        assert found == out


def test_a_kill_and_ctrl_c_lose_nothing_and_no_process_has_the_token(tmp_path, out):
    os.mkfifo(told := tmp_path / "arguments")
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$@" > {told}\n')
    browser.chmod(0o700)
    command = [BIN / "sslspark", "label", save(tmp_path / "in.parquet", rows()), out]
    environment = clean_environment(BROWSER=str(browser), TMPDIR=str(tmp_path))
    for first, stop in (0, signal.SIGKILL), (3, signal.SIGINT):
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=environment
        ) as server:
            try:
                address = server.stdout.readline().strip()
                assert do(address, "state")["state"]["labels"] == first
                file = tmp_path / told.read_text().strip().removeprefix("file://")
                assert (address in file.read_text(), file.parent.stat().st_mode & 0o77) == (True, 0)
                for row in range(first, first + 3):
                    do(address, "answer", ids=[str(row)], answer=TRUTHS["classes"][row], seen=9)
            finally:
                server.send_signal(stop)
    assert server.returncode == 0
    assert load(out)["prediction"].to_pylist() == TRUTHS["classes"]
    assert load(out)["label"].null_count == ROWS - 6


def test_no_other_command_loads_the_server():
    code = "import sslspark as s, sslspark.cli.main, sys; s.report, s.Session; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "sslspark.api.session" in loaded
    assert not {"starlette", "uvicorn"} & set(loaded.split())
