"""The classes' names, as one more source of guesses about rows of text.

A name is embedded as the rows are, and a row is guessed to be of the classes whose names lie
nearest. So names need no labels, and labels show how far to believe them, as for any guesses.
"""

import re
from functools import partial

import numpy as np

from sslspark.evidence.plan import Plan
from sslspark.maths.arrays import softmax, spans
from sslspark.maths.decisions import best_first
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send
from sslspark.store.format import Points
from sslspark.tasks.base import Names
from sslspark.tasks.classes.guesses import Guess

SHARPNESS = 20.0  # log odds for a unit of cosine
NEAREST = 4  # names, that a row is guessed to have


def as_words(name: str) -> str:
    """`card_arrival`, `card-arrival` and `CardArrival` are all two words."""
    return re.sub(r"[_-]+|(?<=[a-z])(?=[A-Z][a-z])", " ", name)


def guessed(runtime: Runtime, plan: Plan, names: Names, source: int, points: Messages) -> Messages:
    """Each shard's Guess, from its Points."""
    work = partial(_guess, plan, names, source)
    return runtime.save(runtime.step(work, plan.layout.shards, points), "named")[0]


def _guess(plan: Plan, names: Names, source: int, inbox: Inbox[Points]) -> Sends[Guess]:
    embeddings, first = inbox.one(Points).points[:, names.span], plan.layout.starts[inbox.partition]
    for rows in spans(len(embeddings), plan.page_rows):
        length = np.linalg.norm(embeddings[rows], axis=1)
        has_text = np.flatnonzero(length)
        cosine = (embeddings[rows] @ names.vectors.T)[has_text] / length[has_text, None]
        label, weight = best_first(softmax(SHARPNESS * cosine), NEAREST)
        vertex = np.repeat(first + rows.start + has_text, label.shape[1])
        if len(vertex):
            sources = np.full(len(vertex), source)
            yield send(inbox.partition, Guess(vertex, label.ravel(), weight.ravel(), sources))
