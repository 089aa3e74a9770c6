"""Save a model with its tokenizer as a folder, and load that or a published checkpoint."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors.torch import save_file

from tutorial_lib.errors import CourseError
from tutorial_lib.files import read_json, scratch_beside, write_json
from tutorial_lib.pretrained import gpt2
from tutorial_lib.pretrained.architectures import build, describe, encoder_of, with_head
from tutorial_lib.pretrained.companions import companions_of
from tutorial_lib.pretrained.encoders import FAMILIES, load_encoder
from tutorial_lib.pretrained.hub import model_file, read_weights
from tutorial_lib.pretrained.vocabularies import read_tokenizer
from tutorial_lib.pretrained.weights import load_weights
from tutorial_lib.pretrained.xlnet import load_xlnet
from tutorial_lib.text.markers import Tokenizer

FORMAT_VERSION = 1
CONFIG = "config.json"
USUAL_TOKENIZERS = {
    "gpt2": "BPE",
    "bert": "WordPiece",
    "distilbert": "WordPiece",
    "roberta": "BPE",
    "xlm-roberta": "SentencePiece",
    "xlnet": "SentencePiece",
}


@contextmanager
def new_model_folder(folder: Path) -> Iterator[Path]:
    """Write into the folder that this yields. Its files reach `folder` only when all are whole."""
    if (folder / CONFIG).exists() or folder.is_file():
        raise CourseError(f"{folder} is already taken. Choose another folder.")
    with scratch_beside(folder.resolve()) as scratch:
        scratch.mkdir()
        yield scratch
        if not folder.exists():
            scratch.rename(folder)
        else:  # the configuration goes last: without it, a folder is not taken for a model
            for file in sorted(scratch.iterdir(), key=lambda file: file.name == CONFIG):
                file.replace(folder / file.name)


def save(model: Any, tokenizer: Any, folder: str | Path) -> Path:
    """Write a model's folder, never over another model. Classes from a lesson's cells work too.

    TransE's `tokenizer` is its graph's `Names`. An ERNIE carries its linker with it.
    """
    config = {"format_version": FORMAT_VERSION, **describe(model)}
    weights = {name: t.detach().cpu().contiguous() for name, t in model.state_dict().items()}
    with new_model_folder(Path(folder)) as scratch:
        save_file(weights, scratch / "model.safetensors")
        config |= companions_of(model).write(encoder_of(model), tokenizer, scratch)
        write_json(scratch / CONFIG, config)
    return Path(folder)


def load(
    name_or_folder: str | Path, head: str | None = None, labels: Sequence[str] | None = None
) -> tuple[Any, Any]:
    """A model, on the CPU and with dropout off, and its tokenizer.

    An encoder comes with the head that it was saved with. `head` asks for another: "none",
    "masked_word", "sentence", "token", "span", XLNet's "permutation", ERNIE's "denoising",
    UniLMv2's "pseudo_masked", or BERT's own "next_sentence".
    """
    if labels is not None and head not in ("sentence", "token"):
        raise CourseError('Labels go with head="sentence" or head="token".')
    config, origin = read_json(model_file(name_or_folder, CONFIG)), str(name_or_folder)
    if "format_version" in config:
        model, tokenizer = _load_ours(name_or_folder, config)
    else:
        model, tokenizer = _load_published(name_or_folder, config, head == "next_sentence")
        head = None if head == "next_sentence" and config["model_type"] in FAMILIES else head
    rows = getattr(encoder_of(model).config, "vocab_size", None)  # TransE reads no text
    if rows is not None and len(tokenizer) > rows:
        raise CourseError(
            f"{origin} has a tokenizer of {len(tokenizer):,} pieces, but a model of only {rows:,}."
        )
    if head is not None:
        model = with_head(model, head, None if labels is None else list(labels), origin)
    return model.eval(), tokenizer


def holds_ernie(name_or_folder: str | Path) -> bool:
    config = read_json(model_file(name_or_folder, CONFIG))
    return config.get("encoder", config.get("architecture")) == "Ernie"


def _load_ours(folder: str | Path, config: dict[str, Any]) -> tuple[Any, Any]:
    file = model_file(folder, CONFIG)
    if config["format_version"] != FORMAT_VERSION:
        raise CourseError(
            f"{file} has format version {config['format_version']!r}, and this release reads "
            f"{FORMAT_VERSION}. Update the course."
        )
    model = build(config, file)
    load_weights(model, read_weights(folder), str(folder))
    return model, companions_of(model).read(encoder_of(model), folder, config)


def _load_published(
    name: str | Path, config: dict[str, Any], next_sentence: bool
) -> tuple[Any, Tokenizer]:
    kind, origin = str(config.get("model_type")), str(name)
    if kind not in USUAL_TOKENIZERS:
        raise CourseError(
            f"{origin} is a model of type {kind!r}. The course loads the types "
            f"{', '.join(USUAL_TOKENIZERS)}, and the folders that it has saved itself."
        )
    if kind in FAMILIES:
        model = load_encoder(config, read_weights(name), origin, next_sentence)
    elif kind == "xlnet":
        model = load_xlnet(config, read_weights(name), origin)
    else:
        settings = gpt2.gpt2_settings(config, origin)
        model = build({"architecture": "GPT", "settings": settings}, origin)
        published = gpt2.checked_gpt2(read_weights(name), model.config.layers, origin)
        load_weights(model, gpt2.from_gpt2(published, model.config.layers), origin)
    return model, read_tokenizer(name, USUAL_TOKENIZERS[kind])
