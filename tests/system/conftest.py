"""Real servers on loopback, and jobs that can be watched and disturbed."""

import shutil
import subprocess
import sys
import threading
from contextlib import suppress

import psutil
import pytest

from support import BIN, QUICK_JAVA, clean_environment

PATIENCE = 120_000  # milliseconds, that a browser waits for a condition
QUIET = "--disable-quic --disable-background-networking --disable-component-update --disable-sync"

LONGEST_JOB_SECONDS = 600


class Job:
    def __init__(self, arguments, **options):
        options = {
            "env": clean_environment(),
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        } | options
        options["env"] = options["env"] | QUICK_JAVA
        self.process, self.log = psutil.Popen(list(map(str, arguments)), text=True, **options), ""
        self.watchdog = threading.Timer(LONGEST_JOB_SECONDS, self.kill)
        self.watchdog.start()

    def until(self, text):
        for line in self.process.stdout:
            self.log += line
            if text in line:
                return self
        pytest.fail(f"the job never said {text!r}:\n{self.log[-6000:]}")

    def finish(self, status=0):
        self.log += self.process.stdout.read()
        assert self.process.wait(60) == status, self.log[-6000:]
        return self.log

    def kill(self):
        self.watchdog.cancel()
        with suppress(psutil.NoSuchProcess):
            for process in (self.process, *self.process.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait(60)


@pytest.fixture
def start():
    jobs = []

    def run(program, *arguments, **options):
        jobs.append(Job([BIN / program, *arguments], **options))
        return jobs[-1]

    yield run
    for job in jobs:
        job.kill()


@pytest.fixture(scope="module")
def cluster(serve, free_port, tmp_path_factory):
    """A master and two workers, whose Python has no packages at all."""
    bare, port = tmp_path_factory.mktemp("bare"), free_port()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", bare], check=True)

    def daemon(name, port, *arguments):
        address = ["--host", "127.0.0.1", "--port", port, "--webui-port", free_port()]
        own = {
            "SPARK_LOCAL_DIRS": str(tmp_path_factory.mktemp("disk")),
            "SPARK_DAEMON_MEMORY": "512m",
        }
        own["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
        return serve(
            [BIN / "spark-class", f"org.apache.spark.deploy.{name}", *address, *arguments],
            port,
            **own,
        )

    daemon("master.Master", port)
    url, sizes = f"spark://127.0.0.1:{port}", ["--cores", 1, "--memory", "2g"]
    workers = [
        daemon(
            "worker.Worker",
            free_port(),
            *sizes,
            "--work-dir",
            tmp_path_factory.mktemp("worker"),
            url,
        )
        for _ in range(2)
    ]
    return url, workers, bare / "bin/python"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET.split()
        )


@pytest.fixture
def visit(browser):
    """Opens a tab. No tab may raise an error, or ask for anything from elsewhere."""
    context, faults = browser.new_context(viewport={"width": 1200, "height": 900}), []
    context.set_default_timeout(PATIENCE)

    def open_tab(address):
        page, own = context.new_page(), (address.split("?")[0], "data:", "blob:")
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        page.goto(address)
        return page

    yield open_tab
    context.close()
    assert faults == []
