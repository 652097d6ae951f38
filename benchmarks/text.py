"""The whole `graph` of raw text, beside fastembed's embedding alone: `python benchmarks/text.py FILE`.

FILE is Parquet with a column `text`, such as Banking77 (PolyAI, CC BY 4.0). Both use
all-MiniLM-L6-v2: fastembed in float32, as it comes, and sslspark in 8 bits. Each is a whole process
that finds its model on disk, and is timed once.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq
from huggingface_hub import hf_hub_download

from sslspark.encoder import models
from sslspark.settings import MODEL

FASTEMBED = """
import sys, fastembed, pyarrow.parquet as pq
texts = pq.read_table(sys.argv[1])["text"].to_pylist()
model = fastembed.TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=sys.argv[2])
assert len(list(model.embed(texts))) == len(texts)
"""
FILES = "onnx/model.onnx config.json tokenizer.json tokenizer_config.json special_tokens_map.json"


def seconds(*arguments: object) -> float:
    start = time.monotonic()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.monotonic() - start


def main(source: str, folder: Path) -> None:
    name = models.fetch(MODEL).model.name
    for file in FILES.split():
        shutil.copy(hf_hub_download(name, file), folder / Path(file).name)
    pq.write_table(texts := pq.read_table(source, columns=["text"]), rows := folder / "in.parquet")
    peer = seconds("-c", FASTEMBED, rows, folder)
    own = seconds(
        "-m", "sslspark", "graph", rows, folder / "g", "--text-col", "text", "--overwrite"
    )
    print(f"{len(texts):,} texts: graph {own:.1f} s, fastembed {peer:.1f} s: {peer / own:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
