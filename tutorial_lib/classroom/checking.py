"""What an assignment's checks are written with, and the self-check that students run.

A check is a function under `@public` or `@hidden`. It runs at once and raises an error if the
answer is wrong, which is all that nbgrader asks of a test cell.
"""

import copy
import math
import os
import random
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from tutorial_lib.checks import PretendGPU, brief, same

SEED_VARIABLE = "COURSE_SEED"
MORE = "Grading has more: hidden checks try other inputs, so read the question once again."
NOT_ATTEMPTED = "Not attempted."
_PUBLIC: dict[str, Callable[[], None]] = {}


class Mistake(AssertionError):
    """A diagnosis for the student. It is the only text of a hidden check that they get to see."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(f"{message} {detail}".strip())
        self.diagnosis = message  # without the detail, which would show a hidden check's values

    def _render_traceback_(self) -> list[str]:
        return [f"Not yet. {self}"]  # what Jupyter shows in place of a traceback


@contextmanager
def _seeded(seed: str) -> Iterator[random.Random]:
    """Fix the random numbers of Python and torch, and afterwards give the student's own back."""
    rng, before = random.Random(seed), random.getstate()
    # nbgrader fails a check that writes to standard error, even if it is only a warning.
    with torch.random.fork_rng(devices=[]), redirect_stderr(sys.stdout):
        torch.default_generator.manual_seed(rng.getrandbits(63))
        random.seed(rng.getrandbits(63))
        try:
            yield rng
        finally:
            random.setstate(before)


def public(check: Callable[[], None]) -> None:
    """Run a check that students can read, and keep it for `self_check`."""
    _PUBLIC[check.__name__] = check
    _run_public(check)
    print(f"The public checks pass. {MORE}")


def _run_public(check: Callable[[], None]) -> None:
    try:
        with _seeded(check.__name__):
            check()
    except NotImplementedError as error:
        if is_placeholder(error):
            raise Mistake(NOT_ATTEMPTED, "Write your answer, and run its cell.") from None
        raise


def is_placeholder(error: BaseException) -> bool:
    """torch raises NotImplementedError too, for a wrong dtype, but then it says why."""
    return isinstance(error, NotImplementedError) and not error.args


def hidden(trials: int = 1) -> Callable[[Callable[[random.Random], None]], None]:
    """Run a check so many times. Its generator, and torch's, start from the recorded seed."""

    def run(check: Callable[[random.Random], None]) -> None:
        with _seeded(f"{os.environ.get(SEED_VARIABLE, '0')} {check.__name__}") as rng:
            for _ in range(trials):
                check(rng)

    return run


def self_check(*names: str) -> None:
    """Try the public checks `check_NAME` again on the answers as they are now in memory."""
    verdicts = {name: _verdict(f"check_{name}") for name in names}
    for name, verdict in verdicts.items():
        print(f"{name}: {verdict or 'passes'}")
    passing = sum(not verdict for verdict in verdicts.values())
    print(f"\n{passing} of {len(names)} questions pass their public checks. {MORE}")


def _verdict(name: str) -> str:
    if name not in _PUBLIC:
        return "run the cell with its public checks first."
    try:
        _run_public(_PUBLIC[name])
    except Mistake as mistake:
        return str(mistake)
    except Exception as error:  # the student is told about it
        return f"your code raised {type(error).__name__}: {error}"
    return ""


def expect(condition: Any, message: str) -> None:
    if not condition:
        raise Mistake(message)


def compare(found: Any, right: Any, message: str, mistakes: Mapping[str, Any] = {}) -> None:
    """Equal up to rounding. If not, say which of the usual wrong results it is, or `message`."""
    if _alike(found, right):
        return
    for diagnosis, wrong in mistakes.items():
        if _alike(found, wrong):
            raise Mistake(diagnosis)
    _describe(found, right, message)


def _alike(found: Any, expected: Any) -> bool:
    if isinstance(expected, float):  # as a tensor, it may be a rounding error away from 0
        return _alike(found, torch.tensor(expected))
    if isinstance(expected, Tensor) and type(found) in (int, float):
        found = torch.tensor(found)
    return found is None if expected is None else same(found, expected)


def _describe(found: Any, right: Any, message: str) -> NoReturn:
    if isinstance(right, Tensor):
        expect(found is not None, "Your function returned None. Is a `return` missing?")
        expect(isinstance(found, Tensor), "The result should be a tensor.")
        if found.shape != right.shape:
            shapes = f"It should be {tuple(right.shape)}, not {tuple(found.shape)}."
            raise Mistake("The result has the wrong shape.", shapes)
        if right.dtype == torch.bool:
            expect(found.dtype == torch.bool, "A mask must be boolean, with True for 'may see'.")
            raise Mistake(message, f"It is wrong at {(found != right).nonzero()[0].tolist()}.")
        expect(not found.isnan().any(), "The result holds NaN. Look for 0 / 0, or inf - inf.")
        if right.numel() > 12:
            raise Mistake(message)
    raise Mistake(message, f"The result should be {brief(right)}, but yours is {brief(found)}.")


def untouched(function: Callable, *arguments: Any) -> Any:
    """The function's result. It may not change the tensors and lists that it is given."""
    given = copy.deepcopy(arguments)
    result = function(*given)
    expect(all(map(_alike, given, arguments)), "Your function changes its arguments. Use a copy.")
    return result


def on_any_device(function: Callable, *arguments: Any) -> None:
    """Try it as if its arguments were on a GPU, as they are in the experiment if there is one."""
    try:
        with PretendGPU([]) as gpu:
            gpu.hand_over(function(*arguments))
    except RuntimeError as error:
        if "On a GPU" in str(error):
            raise Mistake(f"{error} Give each new tensor the `device` of an argument.") from None
        raise


def grid(*rows: str) -> Tensor:
    """A mask as it looks: grid("#.", "##"), with # for "may see"."""
    return torch.tensor([[mark == "#" for mark in row] for row in rows])


def follows(draws: Iterable[Hashable], chances: Mapping[Any, float]) -> bool:
    """Whether independent draws fit those chances, however their randomness was made.

    Each count may be six standard deviations off, so a right answer all but never fails.
    """
    counts = Counter(draws)
    total = counts.total()
    return all(chances.get(outcome, 0) > 0 for outcome in counts) and all(
        abs(counts[outcome] - total * p) <= 6 * math.sqrt(total * p * max(0, 1 - p)) + 3
        for outcome, p in chances.items()
    )


class Largest(TorchDispatchMode):
    """`with Largest() as made:` notes in `made.numbers` the size of the largest tensor made."""

    numbers = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend seconds on importing its compiler

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if isinstance(result, Tensor):  # by its storage, since a view takes no room of its own
            size = result.untyped_storage().nbytes() // result.element_size()
            self.numbers = max(self.numbers, size)
        return result
