"""The installed command, in a process of its own."""

import json
import os
import pty
import re
import subprocess
import sys

import pytest

from support import BIN, clean_environment, load, process


def test_the_demo_needs_no_java_and_prints_a_screenful(tmp_path):
    done = process("demo", "out", "--json", cwd=tmp_path, env={"PATH": "/nowhere"})
    facts = json.loads(done.stdout)
    assert (facts["accuracy"] > 0.9, facts["runtime"]) == (True, "embedded"), done.stderr
    progress, summary = done.stderr.split("1,797 rows: 50 labeled")
    assert all(re.match(r"\[ *[\d.]+s\] ", line) for line in progress.splitlines())
    assert len(done.stderr.splitlines()) < 40
    assert "Next" in summary
    assert os.listdir(tmp_path) == ["out"]


def test_a_terminal_gets_a_live_bar_and_a_refusal_no_trace(features, out):
    reader, terminal = pty.openpty()
    arguments = [BIN / "sslspark", "run", features, out, "--classes", "0,1"]
    job = subprocess.Popen(arguments, stderr=terminal, env=clean_environment(TERM="xterm"))
    shown = b""
    while b"add it to the list" not in shown:
        shown += os.read(reader, 4096)
        assert b"Traceback" not in shown
    assert job.wait(60) == 2
    assert "━" in shown.decode()
    os.close(reader)
    os.close(terminal)


def test_pandas_is_imported_only_by_a_command_that_needs_it(tmp_path):
    days = [f"2020-01-{day:02}T00:00" for day in (*range(1, 11), *range(21, 31))]
    lines = [f"{day},{row},{'ab'[row > 9] * (row % 10 < 2)}" for row, day in enumerate(days)]
    (tmp_path / "in.csv").write_text("\n".join(["day,size,label", *lines]))
    script = (
        "import sys; from sslspark.cli.main import main; main(['demo']); "
        "print('pandas' in sys.modules); main('run in.csv out --features-col day'.split())"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.split()[-1] == b"False"
    assert "".join(load(tmp_path / "out")["prediction"].to_pylist()) == "a" * 10 + "b" * 10


def test_help_imports_no_spark():
    arguments = [sys.executable, "-X", "importtime", "-m", "sslspark", "run", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert "--neighbors" in done.stdout
    assert not re.search("pyspark|numpy", done.stderr)


def test_missing_java_says_what_to_install(features, out):
    done = process("run", features, out, "--master", "local[1]", env={"PATH": "/nowhere"})
    assert (done.returncode, "Install Java 17" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    "code",
    [
        "from sslspark.cli.main import main; main(['demo'])",
        "import sslspark; sslspark.run",
        "import sslspark.sklearn",
    ],
)
def test_windows_is_told_to_use_wsl(code):
    windows = "import os, sys, sklearn.base; sys.platform = 'win32'; sys.modules['fcntl'] = None"
    script = f"{windows}; del os.register_at_fork; sys.tracebacklimit = 0; {code}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert "use it in WSL" in line
