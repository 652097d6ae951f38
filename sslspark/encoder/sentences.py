"""Run a sentence model on onnxruntime.

Each text goes through the network alone. In a batch, 8-bit arithmetic takes its scale from the
whole batch, so a text's vector would depend on its companions.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from sslspark.encoder.models import Files
from sslspark.errors import InputError
from sslspark.maths.arrays import Matrix, Vector, per_unit, spans

USUAL_WINDOW = 256  # tokens, for a model that does not say
MOST_WINDOWS = 8  # of one text, so that a book costs no more than a page


class Embedded(NamedTuple):
    X: Matrix  # of unit length, or zeros for an empty text
    is_long: Vector  # it did not fit one window


class Network:
    """Threads may share it, and each then uses one core."""

    def __init__(self, files: Files) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._session = onnxruntime.InferenceSession(
            files.weights, options, ["CPUExecutionProvider"]
        )
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._output = [self._session.get_outputs()[0].name]
        self._pools_first = files.pools_first
        tokenizer = Tokenizer.from_file(files.tokenizer)
        own_window = tokenizer.truncation.max_length if tokenizer.truncation else USUAL_WINDOW
        tokenizer.padding, tokenizer.truncation = None, None
        self._tokenizer = tokenizer.compile()

        # Each window gets the marks that a whole text would, such as [CLS] and [SEP].
        marked, bare = self._tokenizer.encode("a").ids, self._tokens("a")
        start = marked.index(bare[0])
        self._before, self._after = marked[:start], marked[start + len(bare) :]
        self._room = (files.window or own_window) - len(marked) + len(bare)
        self.width = len(self._window(bare))

    def embed(self, texts: Sequence[str]) -> Embedded:
        """A long text is the mean of its first windows, by their lengths."""
        X, is_long = np.zeros((len(texts), self.width), np.float32), np.zeros(len(texts), bool)
        for row, text in enumerate(texts):
            tokens = self._tokens(text)[: MOST_WINDOWS * self._room]
            windows = [tokens[span] for span in spans(len(tokens), self._room)]
            X[row] = sum(len(window) * self._window(window) for window in windows)
            is_long[row] = len(windows) > 1
        return Embedded(X * per_unit(np.linalg.norm(X, axis=1))[:, None].astype(X.dtype), is_long)

    def _tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def _window(self, tokens: list[int]) -> Vector:
        ids = np.array([self._before + tokens + self._after], np.int64)
        known: dict[str, Any] = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        ((states,),) = self._session.run(self._output, {name: known[name] for name in self._inputs})
        if states.ndim == 1:  # the network has pooled them
            return states
        return states[0] if self._pools_first else states.mean(axis=0)


@lru_cache(maxsize=1)
def load(files: Files) -> Network:
    try:
        return Network(files)
    except ImportError:
        raise
    except Exception as error:  # neither library's errors have a base class of their own
        raise InputError(
            f"--model must turn a text's tokens into vectors, but {files.model.name} does not "
            f"({str(error)[:200]}). Fetch it again, or choose another."
        ) from None
