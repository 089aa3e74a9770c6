"""Get corpora and published models into the cache. data/README.md has credits and licences."""

import hashlib
import json
import os
import shutil
import subprocess
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from tutorial_lib import files
from tutorial_lib.errors import CourseError, Unavailable
from tutorial_lib.files import atomic_file, cache_folder, read_json, scratch_beside
from tutorial_lib.pretrained.hub import LESSON_FILES, MODERN, bundle_place, model_file
from tutorial_lib.progress import notice, progress

# NLTK's packages, with their unpacked sizes in bytes. A smaller copy has been cut short.
NLTK_CORPORA = {
    "brown": 10_117_565,
    "comtrans": 35_387_522,
    "conll2002": 7_785_638,
    "europarl_raw": 41_396_100,
    "gutenberg": 11_802_669,
    "movie_reviews": 7_790_571,
    "reuters": 9_073_648,
    "rte": 1_279_930,
    "semcor": 37_425_596,
    "sentence_polarity": 1_241_127,
    "wordnet": 36_353_991,
}


class Extra(NamedTuple):
    """An optional data set that is downloaded file by file."""

    base_url: str
    folder: str  # where its files lie inside COURSE_DATA_DIR
    sha256: dict[str, str]


_GITHUB = "https://raw.githubusercontent.com"
EXTRAS = {
    "xquad": Extra(
        f"{_GITHUB}/google-deepmind/xquad/7d30520c717524000f0d9d2f9c10a069acd9d285/",
        ".",
        {"xquad.en.json": "e4c57d1c9143aaa1c5d265ba5987a65f4e69528d2a98f29d6e75019b10344f29"},
    ),
    "squad-questions": Extra(
        f"{_GITHUB}/xinyadu/nqg/8211129a3e97d29f3e4563e35f65e4a892f70ef0/data/processed/",
        "squad-questions",
        {
            "src-dev.txt": "d540a569619c0bd68b46f9eb3d59351206bcdd1d15eeed8dc5a4fd4815a0d872",
            "src-test.txt": "5714e36b9f3ef884f4e109e876f4e507d61f58a1241b4fb0403866dfdeef315d",
            "tgt-dev.txt": "68e293bd31cd223ac95ed3090726c8b83041f99984961bbc4164250dac304782",
            "tgt-test.txt": "e75710df557c2432925c8f2ca17e9b490235ce3c647c857fceaea6c401203a76",
        },
    ),
    "multi30k": Extra(
        f"{_GITHUB}/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/",
        "multi30k",
        {
            "test_2016_flickr.en.gz": (
                "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9"
            ),
            "test_2016_flickr.fr.gz": (
                "6d326e188d259fb1d04ac19eae3af956559b3a0b93d7635e56c90987c40c8b90"
            ),
            "train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
            "train.fr.gz": "622e75069e9f4c577425c4f277116ce66e63a2401c0a2312d90073cb12379a3c",
            "val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
            "val.fr.gz": "ca3106f1a72390591d25f6c45cb4cd39dec4cd3f123e099748a3ce5256c160e9",
        },
    ),
    "wn18rr": Extra(
        f"{_GITHUB}/villmow/datasets_knowledge_embedding/"
        "9e392453d6804d1f51c13e5650ae58ed48b638d5/WN18RR/original/",
        "wn18rr",
        {
            "test.txt": "0383bceaaa1096cf3c03ec021ed0048068e2355dbfc0239b292cefdac821cec5",
            "train.txt": "038612e783c215ee5f3ca9fbfca27b8d0739be1028fe4ee7c174aecf0b83d5df",
            "valid.txt": "453ce7202afa58094a04d2b1560ee2b02660f1c260b32ce6651c8ccedd1028ab",
        },
    ),
}
# A lesson goes on without these.
OPTIONAL = ("multi30k", "xquad", "squad-questions", "robbert-v2-dutch-base", *MODERN)
LESSON_NEEDS = [name for name in [*NLTK_CORPORA, *LESSON_FILES] if name not in OPTIONAL]
MANIFEST = ".manifest.json"  # each file's size at the time of copying
BUNDLE_INDEX, BUNDLE_VERSION = "bundle.json", 1
REMEDIES = """Any one of these will get it:
  - With access to raw.githubusercontent.com, run `course data {name}`. Behind a proxy that you
    trust, NLTK also wants NLTK_ALLOW_PROXIED_URLOPEN=1.
  - Install micromamba, mamba or conda, and run `course data {name}` to use conda-forge.
  - Put {name}.zip from https://www.nltk.org/nltk_data/ in a folder called corpora, and set
    NLTK_DATA to the folder above that.
  - On a connected machine run `course data --pack FILE`, and here `course data --unpack FILE`."""


def fetch(name: str) -> Path:
    """The folder that holds a corpus's files, which are fetched first if need be."""
    _require_known(name, [*NLTK_CORPORA, *EXTRAS])
    if name in EXTRAS:
        return _fetch_extra(name)
    if fault_in(name):
        cache_folder().mkdir(parents=True, exist_ok=True)
        with FileLock(cache_folder() / "fetch.lock"):  # two notebooks may start together
            if fault := fault_in(name):
                if corpus_folder(name).exists():
                    notice(f"{fault} Fetching {name} again.")
                _try_routes(name)
    return corpus_folder(name)


def _require_known(name: str, known: list[str]) -> None:
    if name not in known:
        raise CourseError(f"There is no corpus or model {name!r}. Choose from {', '.join(known)}.")


def corpus_folder(name: str) -> Path:
    return cache_folder() / "corpora" / name


def fault_in(name: str) -> str | None:
    """What is wrong with the cached copy of a corpus, or None if it is whole."""
    folder = corpus_folder(name)
    try:
        sizes = read_json(folder / MANIFEST)
    except CourseError as error:
        return str(error)
    for relative, size in sizes.items():
        file = folder / relative
        if not file.is_file() or file.stat().st_size != size:
            return f"{file} is missing, or does not have its {size:,} bytes."
    return None


def _install(name: str, source: Path) -> None:
    """Copy a corpus's folder or NLTK's zip file into the cache, whole or not at all."""
    with scratch_beside(corpus_folder(name)) as scratch:
        copy = scratch / name
        if source.is_dir():
            shutil.copytree(source, copy, ignore=shutil.ignore_patterns(MANIFEST))
        else:
            _unzip(source, scratch)
        found = filter(Path.is_file, sorted(copy.rglob("*")))
        sizes = {file.relative_to(copy).as_posix(): file.stat().st_size for file in found}
        if (total := sum(sizes.values())) < NLTK_CORPORA[name]:
            raise CourseError(f"{source} is cut short: {total:,} of {NLTK_CORPORA[name]:,} bytes.")
        files.follow_umask(copy)
        files.write_json(copy / MANIFEST, sizes)
        files.remove(corpus_folder(name))
        copy.rename(corpus_folder(name))


def _unzip(archive: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as opened:
            opened.extractall(folder)  # checks each file's checksum, and stays inside `folder`
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise CourseError(f"{archive} is cut short or is not a zip file ({error}).") from None


def _try_routes(name: str) -> None:
    routes = {"local": _from_search_path, "nltk": _from_downloader, "conda": _from_conda}
    forced = os.environ.get("COURSE_DATA_SOURCE")
    if forced and forced not in routes:
        raise CourseError(f"COURSE_DATA_SOURCE is {forced!r}; use one of {', '.join(routes)}.")
    tried = ""
    for route in [forced] if forced else routes:
        try:
            return routes[route](name)
        except (CourseError, OSError, ImportError) as error:
            tried += f"  {route}: {error}\n"
    raise Unavailable(f"Could not get the corpus {name}.\n{tried}{REMEDIES.format(name=name)}")


def _from_search_path(name: str) -> None:
    import nltk.data

    reasons = []
    places = [Path(root, "corpora", name + end) for root in nltk.data.path for end in ("", ".zip")]
    for source in filter(Path.exists, places):
        try:
            return _install(name, source)
        except CourseError as error:
            notice(f"Passing over a damaged copy: {error}")
            reasons.append(str(error))
    raise CourseError(" ".join(reasons) or "it is not on NLTK's search path.")


def _from_downloader(name: str) -> None:
    from nltk import downloader

    with scratch_beside(cache_folder() / "download") as scratch:
        scratch.mkdir(mode=0o700)
        client = downloader.Downloader(download_dir=str(scratch))
        with progress(description=f"Downloading {name}", total=100, unit="%") as bar:
            for message in client.incr_download(name, str(scratch)):
                if isinstance(message, downloader.ErrorMessage):
                    raise CourseError(str(message.message))
                if isinstance(message, downloader.ProgressMessage):
                    bar.update(int(message.progress) - bar.n)
        _install(name, scratch / "corpora" / f"{name}.zip")


def conda_program() -> str | None:
    return next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)


def _from_conda(name: str) -> None:
    """Unpack conda-forge's package of all NLTK's data, keep the course's corpora, drop the rest."""
    if not (program := conda_program()):
        raise CourseError("none of micromamba, mamba and conda is on PATH.")
    notice("Fetching conda-forge's nltk_data, once: 500 MB, 4 GB while it unpacks, some minutes.")
    with scratch_beside(cache_folder() / "conda") as scratch:
        scratch.mkdir()
        command = [program, "create", "--yes", "--quiet", "--no-deps", "--override-channels"]
        command += ["-c", "conda-forge", "--prefix", str(scratch / "env"), "nltk_data"]
        environment = os.environ | {"CONDA_PKGS_DIRS": str(scratch / "packages")}  # removed with it
        done = subprocess.run(command, env=environment, capture_output=True, errors="replace")
        if done.returncode:
            last_lines = (done.stdout + done.stderr).strip().splitlines()[-3:]
            raise CourseError(f"{Path(program).name} failed: {' '.join(last_lines)}")
        sources = scratch.glob("env/**/nltk_data/corpora/*")  # the place differs between builds
        found = {source.name.removesuffix(".zip"): source for source in sources}
        if name not in found:
            raise CourseError(f"conda-forge's nltk_data holds no corpus called {name}.")
        for lacking in filter(fault_in, [name, *sorted(NLTK_CORPORA.keys() & found.keys())]):
            _install(lacking, found[lacking])


def _fetch_extra(name: str) -> Path:
    base_url, subfolder, digests = EXTRAS[name]

    def faulty(folder: Path) -> list[Path]:
        found = filter(Path.is_file, map(folder.joinpath, digests))
        actual = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in found}
        return [folder / file for file in digests if actual.get(file) != digests[file]]

    if provided := os.environ.get("COURSE_DATA_DIR"):
        if not (wrong := faulty(Path(provided, subfolder))):
            return Path(provided, subfolder)
        notice(f"{wrong[0]} is missing or damaged, so COURSE_DATA_DIR is not used.")
    for file in faulty(corpus_folder(name)):
        if file.exists():
            notice(f"{file} is damaged. Fetching it again.")
        _download(base_url + file.name, digests[file.name], file)
    return corpus_folder(name)


def _download(url: str, sha256: str, file: Path) -> None:
    if os.environ.get("COURSE_DATA_SOURCE") == "local":
        raise Unavailable(f"{file.name} is not here, and COURSE_DATA_SOURCE=local gets nothing.")
    import pooch

    pooch.get_logger().setLevel("WARNING")
    # With a delay, a download that never starts leaves no bar that looks stuck.
    with progress(description=file.name, total=1, unit="B", unit_scale=True, delay=1) as bar:
        try:
            client = pooch.HTTPDownloader(progressbar=bar, timeout=60)
            pooch.retrieve(url, f"sha256:{sha256}", file.name, file.parent, downloader=client)
        except (OSError, ValueError) as error:  # no connection, or the wrong checksum
            raise Unavailable(
                f"Could not download {file.name} from {url} ({type(error).__name__}). Try again, "
                "or set COURSE_DATA_DIR to a folder that has it (see data/README.md)."
            ) from error
    files.follow_umask(file)


def available(name: str) -> bool:
    """Fetch something optional, or say in one line that it cannot be had."""
    with suppress(CourseError):
        return bool(fetch_all([name]))
    command = f"`course data {name}` (or `python start.py data {name}`)"
    notice(f"{name} could not be fetched, so we go on without it. {command} says why.")
    return False


def lesson_downloads() -> list[str]:
    """All that the lessons need, and those of the optional things that can be had."""
    return [*LESSON_NEEDS, *filter(available, OPTIONAL)]


def fetch_all(names: Sequence[str]) -> dict[str, Path]:
    """Fetch each one, and return all their files under the places that they take in a bundle."""
    for name in names:
        _require_known(name, [*NLTK_CORPORA, *EXTRAS, *LESSON_FILES])
    places: dict[str, Path] = {}
    for name in names:
        if name in LESSON_FILES:
            places |= {bundle_place(name, f): model_file(name, f) for f in LESSON_FILES[name]}
            continue
        folder = fetch(name)
        paths = [folder / f for f in EXTRAS[name].sha256] if name in EXTRAS else folder.rglob("*")
        for path in filter(Path.is_file, paths):
            places[f"corpora/{name}/{path.relative_to(folder).as_posix()}"] = path
    return places


def pack(places: Mapping[str, Path], bundle: Path) -> None:
    """Write what `fetch_all` returns as one zip file, for a class that has no network."""
    if bundle.exists():
        raise CourseError(f"{bundle} already exists. Choose another name.")
    with atomic_file(bundle) as new, zipfile.ZipFile(new, "w", strict_timestamps=False) as out:
        out.writestr(BUNDLE_INDEX, json.dumps({"format_version": BUNDLE_VERSION}))
        for place, file in progress(places.items(), "Packing", unit="file"):
            weights = place.endswith(".safetensors")  # they barely shrink
            out.write(file, place, zipfile.ZIP_STORED if weights else zipfile.ZIP_DEFLATED)


def unpack(bundle: Path) -> list[str]:
    """Move a bundle's contents into the cache, and return their names."""
    if not bundle.is_file():
        raise CourseError(f"{bundle}: no such file.")
    with scratch_beside(cache_folder() / "bundle") as scratch:
        _unzip(bundle, scratch)
        if not (scratch / BUNDLE_INDEX).is_file():
            raise CourseError(f"{bundle} was not made by `course data --pack`.")
        if read_json(scratch / BUNDLE_INDEX).get("format_version") != BUNDLE_VERSION:
            raise CourseError(f"{bundle} comes from a later release. Update the course.")
        folders = sorted([*scratch.glob("corpora/*"), *scratch.glob("models/*")])
        for folder in folders:
            place = cache_folder() / folder.relative_to(scratch)
            place.parent.mkdir(exist_ok=True)
            files.remove(place)
            folder.rename(place)
    return [folder.name.replace("--", "/") for folder in folders]


def prepared(name: str, make: Callable[[], Any]) -> Any:
    """What a slow `make` returns, cached as JSON. Any edit to the data code makes it anew."""
    package = Path(__file__).parents[1]
    sources = sorted([*package.glob("data/*.py"), *package.glob("text/*.py")])
    code = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    file = cache_folder() / "prepared" / f"{name}.json"
    with suppress(CourseError, OSError, KeyError):  # missing or damaged
        if (stored := read_json(file))["code"] == code:
            return stored["value"]
    text = json.dumps({"code": code, "value": make()})
    with suppress(PermissionError):  # a class may share a cache that it can only read
        files.write_text(file, text)
    return json.loads(text)["value"]  # with its tuples as lists, the first time too
