"""What lies beside a saved model's weights: a tokenizer, a graph's names, or ERNIE's linker."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from tutorial_lib.errors import CourseError
from tutorial_lib.pretrained.architectures import architecture_of, encoder_of
from tutorial_lib.pretrained.graphs import read_linker, read_names, write_linker, write_names
from tutorial_lib.pretrained.vocabularies import read_tokenizer, tokenizer_kind, write_tokenizer
from tutorial_lib.text.markers import Tokenizer

Facts = dict[str, Any]  # what config.json says about those files


class Companions(NamedTuple):
    write: Callable[[Any, Any, Path], Facts]  # given the encoder, its tokenizer and the folder
    read: Callable[[Any, str | Path, Facts], Any]  # gives the tokenizer back


def _facts(tokenizer: Tokenizer) -> Facts:
    """Its kind, and what will show that one of its files has been cut short or swapped."""
    merges = len(getattr(tokenizer, "merges", []))
    facts = {"tokenizer": tokenizer_kind(tokenizer), "pieces": len(tokenizer), "merges": merges}
    return facts | {"lowercase": getattr(tokenizer, "lowercase", False)}


def _write_text(encoder: Any, tokenizer: Tokenizer, folder: Path) -> Facts:
    write_tokenizer(tokenizer, folder)
    return _facts(tokenizer)


def _read_text(encoder: Any, folder: str | Path, facts: Facts) -> Tokenizer:
    tokenizer = read_tokenizer(folder, facts.get("tokenizer", "BPE"))
    found = _facts(tokenizer)
    for count, name in (("merges", "merges.txt"), ("pieces", "vocab.txt")):
        if found[count] != facts.get(count, found[count]):
            raise CourseError(f"{Path(folder, name)} has been cut short.")
    if found["lowercase"] != facts.get("lowercase", found["lowercase"]):
        raise CourseError(f"{Path(folder, 'tokenizer_config.json')} belongs to another model.")
    return tokenizer


def _write_linked(encoder: Any, tokenizer: Tokenizer, folder: Path) -> Facts:
    write_linker(encoder.linker, folder)
    return _write_text(encoder, tokenizer, folder)


def _read_linked(encoder: Any, folder: str | Path, facts: Facts) -> Tokenizer:
    encoder.linker = read_linker(folder, encoder.config.entities)
    return _read_text(encoder, folder, facts)


def _write_graph(encoder: Any, names: Any, folder: Path) -> Facts:
    write_names(names, folder)
    return {}


_SPECIAL = {
    "TransE": Companions(_write_graph, lambda model, folder, _: read_names(folder, model.config)),
    "Ernie": Companions(_write_linked, _read_linked),
}


def companions_of(model: Any) -> Companions:
    return _SPECIAL.get(architecture_of(encoder_of(model)), Companions(_write_text, _read_text))
