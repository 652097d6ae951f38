"""The model that the docs name for other languages. It is a download of 470 MB.

Its weights are wired into a BERT graph here, since not every mirror of the Hub has its ONNX file.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper, save

import sslspark

pytestmark = pytest.mark.system

NAME = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MESSAGES = {
    "card": [
        "My new card has not arrived",
        "Meine neue Karte ist noch nicht angekommen",
        "Todavía no he recibido mi tarjeta",
        "Моя карта до сих пор не пришла",
        "新しいカードがまだ届いていません",
        "لم تصل بطاقتي الجديدة بعد",
    ],
    "rate": [
        "What is today's exchange rate for dollars?",
        "Wie ist der Wechselkurs für Euro?",
        "¿Cuál es el tipo de cambio de hoy?",
        "Какой сегодня курс обмена валют?",
        "今日の為替レートはいくらですか",
        "ما هو سعر صرف الدولار اليوم؟",
    ],
}


def bert(weights, config):
    """Devlin et al.'s encoder, for one text with no padding."""
    nodes, constants = [], []

    def op(kind, *inputs, **attributes):
        names = [each if isinstance(each, str) else constant(each) for each in inputs]
        nodes.append(helper.make_node(kind, names, [f"n{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(value):
        constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(constants)}"))
        return constants[-1].name

    def linear(x, name):
        return op("Add", op("MatMul", x, weights[f"{name}.weight"].T), weights[f"{name}.bias"])

    def normed(x, y, name):
        scale, bias = (weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return op("LayerNormalization", op("Add", x, y), scale, bias, epsilon=1e-12)

    def by_head(x, name, order):
        return op("Transpose", op("Reshape", linear(x, name), [0, 0, heads, -1]), perm=order)

    heads, width = config["num_attention_heads"], config["hidden_size"]
    word, place, kind = (
        weights[f"embeddings.{each}_embeddings.weight"]
        for each in ("word", "position", "token_type")
    )
    places = op("Slice", place + kind[0], [0], op("Shape", "input_ids", start=1))
    x = normed(op("Gather", word, "input_ids"), places, "embeddings")
    for layer in (f"encoder.layer.{number}" for number in range(config["num_hidden_layers"])):
        query = by_head(x, f"{layer}.attention.self.query", [0, 2, 1, 3])
        key = by_head(x, f"{layer}.attention.self.key", [0, 2, 3, 1])
        value = by_head(x, f"{layer}.attention.self.value", [0, 2, 1, 3])
        scores = op("Mul", op("MatMul", query, key), np.float32((width / heads) ** -0.5))
        mixed = op("Transpose", op("MatMul", op("Softmax", scores), value), perm=[0, 2, 1, 3])
        mixed = linear(op("Reshape", mixed, [0, 0, -1]), f"{layer}.attention.output.dense")
        x = normed(x, mixed, f"{layer}.attention.output")
        inner = op("Gelu", linear(x, f"{layer}.intermediate.dense"))
        x = normed(x, linear(inner, f"{layer}.output.dense"), f"{layer}.output")

    ids = helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"])
    states = helper.make_tensor_value_info(x, TensorProto.FLOAT, [1, "tokens", width])
    graph = helper.make_graph(nodes, "bert", [ids], [states], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


def test_english_labels_reach_five_other_languages(tmp_path):
    from safetensors.numpy import load_file

    config = json.loads(Path(hf_hub_download(NAME, "config.json")).read_text())
    weights = load_file(hf_hub_download(NAME, "model.safetensors"))
    save(bert(weights, config), tmp_path / "model.onnx")
    for file in "tokenizer.json", "sentence_bert_config.json":
        shutil.copy(hf_hub_download(NAME, file), tmp_path / file)

    rows = pd.DataFrame(MESSAGES).melt(var_name="truth", value_name="text")
    rows["label"] = rows["truth"].where(rows.index % 6 == 0)
    options = {"text_col": "text", "model": tmp_path, "neighbors": 4, "method": "spreading"}
    with sslspark.run(rows, **options) as result:
        assert result.to_pandas()["prediction"].tolist() == rows["truth"].tolist()
