"""A sentence model that needs no network: each word's vector is a row of a random table."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save
from tokenizers import Tokenizer, Truncation, models, pre_tokenizers

TOPICS = {
    "fruit": ["apple", "pear", "plum", "fig", "lime", "date", "kiwi"],
    "metal": ["iron", "zinc", "tin", "gold", "lead", "steel", "brass"],
    "bird": ["owl", "wren", "crow", "swan", "lark", "dove", "hawk"],
}
WORDS = ["?", *(word for name, words in TOPICS.items() for word in (name, *words))]
WINDOW = 8


def word_vectors(seed=0):
    """Those of one topic lie near one another."""
    random = np.random.default_rng(seed)
    topics = np.r_[np.zeros((1, 12)), np.repeat(random.normal(size=(3, 12)), 8, axis=0)]
    return (topics + 0.5 * random.normal(size=topics.shape)).astype(np.float32)


def write(folder, seed=0):
    folder.mkdir(exist_ok=True)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "words",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, ["texts", "tokens", 12])],
        [numpy_helper.from_array(word_vectors(seed), "table")],
    )
    opsets = [helper.make_opsetid("", 17)]
    save(helper.make_model(graph, opset_imports=opsets, ir_version=8), folder / "model.onnx")
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.truncation = Truncation(WINDOW)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def messages(rows, seed=0):
    """Texts of four words, and the topic of each."""
    random, topics = np.random.default_rng(seed), [list(TOPICS)[i % 3] for i in range(rows)]
    return [" ".join(random.choice(TOPICS[topic], 4)) for topic in topics], topics
