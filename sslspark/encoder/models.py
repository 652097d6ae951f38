"""Find a sentence model's files on the driver: in a folder, or through Hugging Face's client."""

import hashlib
import json
import logging
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from sslspark.errors import InputError
from sslspark.store.encoding import SentenceModel

log = logging.getLogger(__name__)

PUBLISHER = "Xenova"  # of a model that is named without one. It has the usual ones as 8-bit ONNX
LIBRARIES = ("onnxruntime", "tokenizers", "huggingface_hub")
# The first that a model has. 8-bit weights are about twice as fast.
WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
TOKENIZER, LENGTH, POOLING = "tokenizer.json", "sentence_bert_config.json", "1_Pooling/config.json"


class Files(NamedTuple):
    """A model on this machine. Without a `window`, its tokenizer has one."""

    model: SentenceModel
    weights: Path
    tokenizer: Path
    window: int | None
    pools_first: bool  # a text's vector is its first token's, and not the mean of them all


def fetch(name: str, revision: str | None = None) -> Files:
    """A model that has been fetched before needs no network."""
    if missing := [library for library in LIBRARIES if not find_spec(library)]:
        raise InputError(
            f"text needs the extra `text`, but {missing[0]} is not installed. Run "
            "pip install 'sslspark[text]', or leave the text out of --features-col."
        )
    if not revision and (folder := Path(name).expanduser()).is_dir():
        return _in_folder(folder, str(folder.resolve()), None)
    if name.startswith(("/", ".", "~")) or name.count("/") > 1:
        raise InputError(
            f"--model must be a name on Hugging Face or a folder, but there is no folder {name}. "
            "Say where the model is with --model."
        )
    name = name if "/" in name else f"{PUBLISHER}/{name}"
    folder = _cached(name, revision) or _downloaded(name, revision)
    return _in_folder(folder, name, folder.name)


def same_as(stored: SentenceModel, given: str | None = None) -> Files:
    """A graph's own model, which may have been `given` under another name or path."""
    files = fetch(given) if given and given != stored.name else fetch(stored.name, stored.revision)
    if files.model.digest != stored.digest:
        raise InputError(
            f"new rows need the model that the run was made with, {stored.name}, but the files of "
            f"{files.model.name} are not the ones that it used. Give those with --model, or start "
            "afresh with `sslspark run`."
        )
    return files


def _cached(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(name, TOKENIZER, revision=revision)
    folder = Path(found).parent if isinstance(found, str) else None
    return folder if folder and any((folder / each).exists() for each in WEIGHTS) else None


def _downloaded(name: str, revision: str | None) -> Path:
    """The tokenizer comes last, so a cache that has it has the rest."""
    from huggingface_hub import hf_hub_download, list_repo_files

    log.info("fetching %s from Hugging Face, once", name)
    try:
        listed = list_repo_files(name, revision=revision)
        weights = [each for each in WEIGHTS if each in listed][:1]
        if weights and TOKENIZER in listed:
            wanted = [*weights, *{LENGTH, POOLING}.intersection(listed), TOKENIZER]
            paths = [hf_hub_download(name, each, revision=revision) for each in wanted]
            return Path(paths[-1]).parent
    except Exception as error:  # the client passes on whatever its HTTP library raises
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise InputError(
            f"text needs a sentence model, but {name} could not be fetched from Hugging Face "
            f"({reason}). Check the name and the network, or run `hf download {name} --local-dir "
            "DIR` on another machine, copy that folder here, and give --model DIR."
        ) from None
    raise _lacks_files(name)


def _in_folder(folder: Path, name: str, revision: str | None) -> Files:
    weights = next((folder / each for each in WEIGHTS if (folder / each).exists()), None)
    if not (weights and (tokenizer := folder / TOKENIZER).exists()):
        raise _lacks_files(name)
    window = _settings(folder / LENGTH).get("max_seq_length")
    pools_first = bool(_settings(folder / POOLING).get("pooling_mode_cls_token"))
    parts = [_digest(file, file.stat().st_mtime_ns) for file in (weights, tokenizer)]
    digest = hashlib.sha256(json.dumps([*parts, window, pools_first]).encode()).hexdigest()
    return Files(SentenceModel(name, revision, digest), weights, tokenizer, window, pools_first)


def _settings(file: Path) -> dict[str, Any]:
    return json.loads(file.read_bytes()) if file.exists() else {}


@lru_cache
def _digest(file: Path, modified: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _lacks_files(name: str) -> InputError:
    return InputError(
        f"a sentence model needs {TOKENIZER} and {WEIGHTS[2]}, but {name} lacks one. Choose a "
        "model that is published as ONNX, or export it with `optimum-cli export onnx`."
    )
