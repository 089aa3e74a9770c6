"""Find a published model's files: in a folder, an unpacked bundle or the Hugging Face hub."""

import re
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from tutorial_lib.errors import CourseError, Unavailable
from tutorial_lib.files import cache_folder

FULL_NAMES = {
    "gpt2": "openai-community/gpt2",
    "distilgpt2": "distilbert/distilgpt2",
    "bert-base-uncased": "google-bert/bert-base-uncased",
    "bert-base-cased": "google-bert/bert-base-cased",
    "bert-base-multilingual-cased": "google-bert/bert-base-multilingual-cased",
    "roberta-base": "FacebookAI/roberta-base",
    "xlm-roberta-base": "FacebookAI/xlm-roberta-base",
    "distilbert-base-uncased": "distilbert/distilbert-base-uncased",
    "distilbert-base-cased-distilled-squad": "distilbert/distilbert-base-cased-distilled-squad",
    "all-MiniLM-L6-v2": "sentence-transformers/all-MiniLM-L6-v2",
    "e5-small-v2": "intfloat/e5-small-v2",
    "ms-marco-MiniLM-L6-v2": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "xlnet-base-cased": "xlnet/xlnet-base-cased",
    "robbert-v2-dutch-base": "pdelobelle/robbert-v2-dutch-base",
}
_BPE = ("vocab.json", "merges.txt", "tokenizer.json")
_WORDPIECE = ("vocab.txt", "tokenizer_config.json", "tokenizer.json")
_MODEL = ("config.json", "model.safetensors")
LESSON_FILES = {  # what the lessons read of each model
    "gpt2": (*_BPE, *_MODEL),
    "roberta-base": (*_BPE, *_MODEL),
    "bert-base-uncased": (*_WORDPIECE, *_MODEL),
    "bert-base-multilingual-cased": (*_WORDPIECE, *_MODEL),
    "all-MiniLM-L6-v2": (*_WORDPIECE, *_MODEL),
    "e5-small-v2": (*_WORDPIECE, *_MODEL),
    "ms-marco-MiniLM-L6-v2": (*_WORDPIECE, *_MODEL),
    "distilbert-base-cased-distilled-squad": (*_WORDPIECE, *_MODEL),
    "robbert-v2-dutch-base": ("vocab.json", "merges.txt", *_MODEL),
}


class MissingFile(Unavailable):
    """A model's file is neither on this machine nor to be had from the hub."""


def bundle_place(name: str, filename: str) -> str:
    return f"models/{FULL_NAMES.get(name, name).replace('/', '--')}/{filename}"


def model_file(name: str | Path, filename: str) -> Path:
    """One file of a model. The network is used only if the file is not on this machine."""
    if Path(name).is_dir():
        if not Path(name, filename).is_file():
            raise MissingFile(f"{Path(name, filename)} is missing.")
        return Path(name, filename)
    if isinstance(name, Path) or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise CourseError(f"{name}: no such folder.")
    unpacked = cache_folder() / bundle_place(name, filename)
    return unpacked if unpacked.is_file() else _from_hub(FULL_NAMES.get(name, name), filename)


def is_downloaded(name: str) -> bool:
    """Whether a model's weights are on this machine already. The network is not used."""
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(FULL_NAMES.get(name, name), "model.safetensors")
    unpacked = cache_folder() / bundle_place(name, "model.safetensors")
    return isinstance(cached, str) or unpacked.is_file()


def _from_hub(repository: str, filename: str) -> Path:
    import huggingface_hub

    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, filename)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(repository, filename))
    except Exception as error:  # which kinds the client raises depends on its HTTP library
        raise MissingFile(
            f"{repository} is not a folder here, and its {filename} could not be fetched from "
            f"huggingface.co ({type(error).__name__}). Check the name and the connection, or give "
            "a folder that holds the model's files."
        ) from error


def read_weights(name: str | Path) -> dict[str, Tensor]:
    """A model's tensors by name. Only safetensors files are read: nothing is ever unpickled."""
    try:
        file = model_file(name, "model.safetensors")
    except MissingFile as error:
        raise MissingFile(f"{error} Weights are read from that one file, and no other.") from error
    try:
        return load_file(file)
    except SafetensorError as error:
        raise CourseError(f"{file} is damaged ({error}).") from None
