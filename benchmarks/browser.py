"""The labelling page of a real `sslspark label`, in headless Chromium."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update"]


@contextmanager
def labelling(out, **view):
    command = [sys.executable, "-m", "sslspark", "label", out, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with sync_playwright() as playwright:
                chromium = shutil.which("chromium")
                browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
                page = browser.new_page(**view)
                page.set_default_timeout(300_000)
                page.goto(server.stdout.readline().strip())
                yield page
        finally:
            server.kill()


def asked(page):
    """The row on screen, once a key would count."""
    return int(page.wait_for_selector(".asker[aria-busy=false]").get_attribute("data-row"))


def answer(page, name):
    page.keyboard.insert_text(str(name))
    page.keyboard.press("Shift+Enter")
