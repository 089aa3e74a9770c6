"""Fetch corpora and published models by name, ahead of time."""

from collections.abc import Sequence
from pathlib import Path

from tutorial_lib.data.catalogue import EXTRAS, NLTK_CORPORA
from tutorial_lib.data.fetch import fetch
from tutorial_lib.errors import CourseError
from tutorial_lib.pretrained.hub import LESSON_FILES, bundle_place, model_file
from tutorial_lib.progress import notice

OPTIONAL = ("xquad", "squad-questions", "robbert-v2-dutch-base")  # a lesson goes on without these
LESSON_NEEDS = [name for name in [*NLTK_CORPORA, *LESSON_FILES] if name not in OPTIONAL]


def available(name: str) -> bool:
    """Fetch something optional, or say in one line that it cannot be had."""
    try:
        fetch_all([name])
    except CourseError:
        notice(
            f"{name} could not be fetched, so we go on without it. `course data {name}` (or "
            f"`python start.py data {name}`) says why."
        )
        return False
    return True


def lesson_downloads() -> list[str]:
    """All that the lessons need, and those of the optional things that can be had."""
    return [*LESSON_NEEDS, *filter(available, OPTIONAL)]


def fetch_all(names: Sequence[str]) -> dict[str, Path]:
    """Fetch each one, and return all their files under the places that they take in a bundle."""
    known = [*NLTK_CORPORA, *EXTRAS, *LESSON_FILES]
    if unknown := [name for name in names if name not in known]:
        raise CourseError(
            f"There is no corpus or model {unknown[0]!r}. Choose from {', '.join(known)}."
        )
    files: dict[str, Path] = {}
    for name in names:
        if name in LESSON_FILES:
            files |= {bundle_place(name, f): model_file(name, f) for f in LESSON_FILES[name]}
            continue
        folder = fetch(name)
        paths = [folder / f for f in EXTRAS[name].sha256] if name in EXTRAS else folder.rglob("*")
        places = {f"corpora/{name}/{path.relative_to(folder).as_posix()}": path for path in paths}
        files |= {place: path for place, path in places.items() if path.is_file()}
    return files
