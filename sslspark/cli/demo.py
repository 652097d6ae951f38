"""The demo's rows: scikit-learn's handwritten digits, with five random labels a class."""

import struct
import zlib
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa

from sslspark.maths.arrays import Matrix, groups

LABELS_PER_CLASS = 5
SIDE, DARKEST = 8, 16  # of a digit's pixels


def digits() -> pa.Table:
    """From the UCI repository (Alpaydin and Kaynak 1998, CC BY 4.0), by way of scikit-learn.

    The file is read directly, since importing scikit-learn takes as long as the whole demo.
    """
    package = Path(find_spec("sklearn").origin).parent  # type: ignore[union-attr, arg-type]
    cells = np.loadtxt(package / "datasets/data/digits.csv.gz", np.float32, delimiter=",")
    X, truth = cells[:, :-1], cells[:, -1].astype(np.int64)
    rng = np.random.default_rng(0)
    known = [rng.choice(rows, LABELS_PER_CLASS, replace=False) for _, rows in groups(truth)]
    ids = np.arange(len(X))
    features = pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])
    label = pa.array(truth, mask=~np.isin(ids, known))
    return pa.table({"id": ids, "features": features, "label": label, "truth": truth})


def pictured_digits() -> pa.Table:
    """With no labels, and each digit as a picture."""
    rows = digits().select(["id", "features"])
    ink = rows["features"].combine_chunks().flatten().to_numpy().reshape(-1, SIDE, SIDE)
    return rows.append_column("picture", pa.array(map(_png, 255 - ink * 255 / DARKEST)))


def _png(grey: Matrix) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", SIDE, SIDE, 8, 0, 0, 0, 0)  # 8 bits of grey
    lines = np.pad(grey.astype(np.uint8), ((0, 0), (1, 0)))  # each begins with its filter: none
    chunks = (b"IHDR", header), (b"IDAT", zlib.compress(lines.tobytes())), (b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in chunks)
