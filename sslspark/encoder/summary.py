"""How each column was read, in words."""

from sslspark.encoder import categories, sentences
from sslspark.errors import some
from sslspark.store import encoding as kinds
from sslspark.store.encoding import Encoding

READ_AS = {
    kinds.NUMBER: "numbers",
    kinds.DATE: "dates",
    kinds.BOOLEAN: "booleans",
    kinds.CATEGORY: "categories",
    kinds.VECTOR: "vectors",
    kinds.SPARSE: "sparse vectors, and reduced",
    kinds.TEXT: "text",
}
LEFT_OUT = {
    kinds.IDENTIFIER: "identifiers",
    kinds.CONSTANT: "constant",
    kinds.EMPTY: "empty",
    kinds.UNREADABLE: "of a type that is no feature",
}


def lines(encoding: Encoding, rows: int, long_texts: int) -> list[str]:
    said = []
    for kind, words in READ_AS.items():
        if names := encoding.names(kind):
            by = f", by {encoding.model.name}" if kind == kinds.TEXT and encoding.model else ""
            said.append(f"read as {words}{by}: {some(names)}")
    sampled = f" in a sample of {encoding.sampled:,} rows" if encoding.sampled < rows else ""
    for kind, words in LEFT_OUT.items():
        if names := encoding.names(kind):
            where = sampled if kind in (kinds.CONSTANT, kinds.EMPTY) else ""
            said.append(f"left out as {words}{where}: {some(names)}")
    if cut := [column.name for column in encoding.columns if len(column.values) == categories.MOST]:
        said.append(f"only the {categories.MOST} commonest values count in {some(cut)}")
    return [*said, long(long_texts)] if long_texts else said


def long(texts: int) -> str:
    return (
        f"texts longer than the model's window: {texts:,}. Each was read in up to "
        f"{sentences.MOST_WINDOWS} parts, and any rest was dropped"
    )
