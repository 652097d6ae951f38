"""Hugging Face stores a class as a code, and lists the names in the file's metadata."""

import json
from dataclasses import replace

import pyarrow as pa

from sslspark.errors import InputError
from sslspark.runtime.tables import Dataset


def with_class_names(dataset: Dataset) -> Dataset:
    """Its columns of codes are read as names."""
    code_names: dict[str, list[str]] = {}
    for info in {(each.schema.metadata or {}).get(b"huggingface") for each in dataset.fragments}:
        for column, names in _class_names(info).items():
            if code_names.setdefault(column, names) != names:
                raise InputError(
                    f"a code must mean one class, but the files of {dataset.name} list different "
                    f"classes for {column!r}. Name files that agree."
                )
    schema, named = dataset.schema, {}
    for place, field in enumerate(dataset.schema):
        is_list = pa.types.is_list(field.type)
        are_codes = pa.types.is_integer(field.type.value_type if is_list else field.type)
        if are_codes and field.name in code_names:
            named[field.name] = code_names[field.name]
            schema = schema.set(
                place, field.with_type(pa.list_(pa.string()) if is_list else pa.string())
            )
    return replace(dataset, schema=schema, code_names=named)


def _class_names(info: bytes | None) -> dict[str, list[str]]:
    """Names that only repeat their codes, as a digit's do, are left out."""
    found = {}
    for column, kind in (json.loads(info or "{}").get("info", {}).get("features") or {}).items():
        match kind:
            case {"feature": element} | [element]:  # a list
                kind = element
        match kind:
            case {"_type": "ClassLabel", "names": list(names)}:
                found[column] = list(map(str, names))
    return {c: names for c, names in found.items() if names != list(map(str, range(len(names))))}
