"""start.py and the three lists of dependencies. CI runs the real installation."""

import importlib.metadata
import importlib.util
import re
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
REQUIRED = {canonicalize_name(r.name): r for r in map(Requirement, PROJECT["dependencies"])}


@pytest.fixture
def start(tmp_path, monkeypatch):
    """start.py in a clone of its own, with the commands that it would run noted down instead."""
    for name in ("start.py", "pyproject.toml", "constraints.txt"):
        (tmp_path / name).write_bytes((ROOT / name).read_bytes())
    spec = importlib.util.spec_from_file_location("start", tmp_path / "start.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.ran, module.failing = [], "nothing fails"

    def succeeds(*command, **_):
        module.PYTHON.parent.mkdir(parents=True, exist_ok=True)
        module.PYTHON.touch()
        module.ran.append(" ".join(map(str, command)))
        return module.failing not in module.ran[-1]

    monkeypatch.setattr(module, "succeeds", succeeds)
    monkeypatch.setattr(module, "hand_over", lambda command: command[3:])
    monkeypatch.setenv("PATH", "")
    return module


@pytest.mark.parametrize(
    ("typed", "run"),
    [([], ["lab"]), (["--no-browser"], ["lab", "--no-browser"]), (["test", "-x"], ["test", "-x"])],
)
def test_arguments_reach_the_course_command(typed, run, start):
    assert start.main(typed) == run


def test_it_installs_once_and_again_when_the_versions_change(start):
    def installs():
        start.ran.clear()
        start.main([])
        return any("--editable" in command for command in start.ran)

    assert installs() and not installs()
    start.CONSTRAINTS.write_bytes(b"torch==9")
    assert installs()


def test_a_failed_installation_is_not_taken_for_a_finished_one(start):
    start.failing = "--editable"
    with pytest.raises(SystemExit, match="installation failed"):
        start.main([])
    assert not start.STAMP.exists()


@pytest.fixture
def machine(start, monkeypatch):
    """Pretend to be that system, with what nvidia-smi would say there."""

    def pretend(system="linux", said=None, chip="x86_64", macos="", built_for="win-amd64"):
        answer = SimpleNamespace(stdout=said)
        parts = {
            "sys": {**vars(sys), "platform": system},
            "shutil": {"which": lambda _: said},
            "subprocess": {"run": lambda *_, **__: answer},
            "platform": {"machine": lambda: chip, "mac_ver": lambda: [macos]},
            "sysconfig": {"get_platform": lambda: built_for},
        }
        for name, members in parts.items():
            monkeypatch.setattr(start, name, SimpleNamespace(**members))
        monkeypatch.setattr(start, "long_paths_allowed", lambda: True)

    return pretend


@pytest.mark.parametrize(
    ("said", "on_linux", "on_windows", "warning"),
    [
        (None, "cpu", "cpu", ""),
        ("6.1, 580.65.06", "cu126", "cu126", ""),  # GTX 10xx
        ("6.0, 535.183.01", "cu126", "cu126", ""),  # P100
        ("7.0, 580.65.06\n7.0, 580.65.06", "cu126", "cu126", ""),  # two V100s
        ("7.5, 550.54.15", "cu126", "cu126", ""),  # T4, with an older driver
        ("8.9, 581.15", None, "cu130", ""),  # RTX 40xx
        ("12.0, 580.65.06", None, "cu130", ""),  # RTX 50xx
        ("12.0, 572.16", "cpu", "cpu", "driver is too old"),
        ("8.6, 516.94", "cpu", "cpu", "driver is too old"),
        ("3.7, 470.256.02", "cpu", "cpu", "card is too old"),  # K80
        ('Field "compute_cap" is not a valid field to query.', "cpu", "cpu", "driver is too old"),
        ("NVIDIA-SMI has failed", "cpu", "cpu", "not running"),
    ],
)
def test_the_build_suits_the_card(said, on_linux, on_windows, warning, start, machine, capsys):
    for system, build in {"linux": on_linux, "win32": on_windows}.items():
        machine(system, said)
        start.ran.clear()
        start.install()
        assert re.findall(r"/whl/(\w+)", " ".join(start.ran)) == ([build] if build else [])
        first_line = capsys.readouterr().err.splitlines()[0]
        assert warning in first_line and ("NVIDIA" in first_line) == bool(warning)


@pytest.mark.parametrize(("macos", "torch"), [("13.7.1", "2.11.0"), ("14.0", "2.13.0")])
def test_a_mac_gets_the_newest_torch_that_it_can_run(macos, torch, start, machine):
    machine("darwin", chip="arm64", macos=macos)
    start.install()
    pins = (start.VENV / "constraints.txt").read_text(encoding="utf-8").split()
    assert f"torch=={torch}" in pins and ".venv/constraints.txt" in start.ran[-1]
    assert torch in REQUIRED["torch"].specifier and "/whl/" not in " ".join(start.ran)


@pytest.mark.parametrize(
    ("system", "built_for", "cause"),
    [
        ("darwin", "macosx-10.9-universal2", "Intel Mac.*Colab"),
        ("win32", "win-arm64", "win-arm64.*64-bit"),
        ("win32", "win32", "win32.*64-bit"),
    ],
)
def test_a_system_without_torch_is_told_so_first(system, built_for, cause, start, machine):
    machine(system, built_for=built_for)
    with pytest.raises(SystemExit, match=cause):
        start.main([])
    assert start.ran == []


def test_a_path_too_long_for_windows_is_named_first(start, machine, monkeypatch):
    machine("win32")
    monkeypatch.setattr(start, "ROOT", Path("x" * start.LONGEST_ROOT + "x"))
    assert not start.obstacle()  # where long paths are switched on
    monkeypatch.setattr(start, "long_paths_allowed", lambda: False)
    with pytest.raises(SystemExit, match="Move the folder"):
        start.main([])
    monkeypatch.setattr(start, "ROOT", Path("x" * start.LONGEST_ROOT))
    assert start.ran == [] and not start.obstacle()


def test_torchs_longest_name_fits_in_what_is_left(start):
    longest = max(len(str(file)) for file in importlib.metadata.files("torch"))
    assert start.LONGEST_ROOT + len("/.venv/Lib/site-packages/") + longest < 260


def test_every_dependency_is_pinned_within_its_range():
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    pins = {canonicalize_name(name): version for name, version in pins.items()}
    assert all(pins[name] in requirement.specifier for name, requirement in REQUIRED.items())


@pytest.mark.parametrize(
    ("name", "version"),
    [("torch", "2.11.0+cu128"), ("torch", "3.0"), ("numpy", "1.26.4"), ("numpy", "2.0.2")],
)
def test_a_recent_torch_or_numpy_would_not_be_replaced(name, version):
    assert version in REQUIRED[name].specifier


def test_the_conda_environment_lists_the_same_ranges():
    text = (ROOT / "environment.yml").read_text(encoding="utf-8")
    text = text.replace("pytorch", "torch").replace("matplotlib-base", "matplotlib")
    assert set(PROJECT["dependencies"]) <= set(re.findall(r"- (\S+)", text))
