"""Rows with text in three clusters, as the tests of a session's page use them."""

from contextlib import contextmanager

import numpy as np
import pyarrow as pa

import sslspark
from sslspark.server.serving import listener, serving

ROWS = 150
KIND = np.arange(ROWS) % 3
MARKUP = "<img src=x onerror=document.title=42>"
NAMES = ["billing", "delivery", f"=1+1 {MARKUP}"]
TAGS = [["red", "round"], ["round"], []]
WORDS = ["invoice", "Parcel", f"=cmd() </script>{MARKUP}"]
TEXTS = [f"{WORDS[kind]} is the topic of message {row}." for row, kind in enumerate(KIND)]
X = np.random.default_rng(0).standard_normal((ROWS, 4)) + 9 * np.eye(4)[KIND]
TRUTHS = {
    "classes": [NAMES[kind] for kind in KIND],
    "tags": [TAGS[kind] for kind in KIND],
    "values": (100.5 * (KIND + 1) + X[:, 3].round()).tolist(),
}


def rows(**columns):
    return pa.table({"id": range(ROWS), "text": TEXTS, "features": X.tolist()} | columns)


def session_on(out, task="classes", labels=0, **columns):
    """The first `labels` rows have their true answers, and are saved."""
    session = sslspark.Session(sslspark.knn_graph(rows(**columns)), out, task=task)
    if labels:
        ids = rows(**columns)["id"].to_pylist()
        session.label(dict(zip(ids, TRUTHS[task][:labels], strict=False)))
        session.save()
    return session


@contextmanager
def served(session, pictures=None):
    try:
        with listener(0) as socket, serving(session, socket, pictures) as address:
            yield address
    finally:
        session.close(save=False)


def expect(locator):
    """Playwright's, which only the system tests have installed."""
    from playwright.sync_api import expect

    return expect(locator)
