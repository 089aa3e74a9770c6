"""One cell to run, what came of it, and how much of that a student may be told."""

import builtins
import math
import traceback
from dataclasses import dataclass

from tutorial_lib.classroom.cells import encodable
from tutorial_lib.classroom.checking import NOT_ATTEMPTED, Mistake, is_placeholder

STUDENTS_FILE, OUR_FILE = "<your cell", "<our cell"  # how a step's name starts in a traceback
MAX_MESSAGE = 500


@dataclass(frozen=True)
class Step:
    kind: str  # "check" or "given", which are the instructor's; "answer" or "own", the student's
    source: str
    name: str
    question: str = ""  # of a check
    asks_for: tuple[str, ...] = ()  # the names that an answer is to define

    @property
    def is_hidden(self) -> bool:
        return "BEGIN HIDDEN TESTS" in self.source


@dataclass(frozen=True)
class Outcome:
    """`status` is ok, wrong, error, unattempted, or one of `STOPPED`."""

    status: str
    message: str = ""  # for the student
    mistake: str = ""  # the same for all who made it, for the class summary
    printed: str = ""
    value: float | None = None  # a check that ends in a number earns that many points


STOPPED = ("timeout", "crash", "memory", "import")  # these may not be the student's fault


def explain(error: BaseException, step: Step, code: str) -> Outcome:
    """Of a hidden check, only a `Mistake`'s diagnosis is passed on. `code` is the step as run."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if frame.filename.startswith(STUDENTS_FILE)]
    in_cells = [frame for frame in frames if frame.filename.startswith((STUDENTS_FILE, OUR_FILE))]
    we_raised = bool(in_cells) and in_cells[-1].filename.startswith(OUR_FILE)
    lines = [frame.lineno or 0 for frame in in_cells if frame.filename == in_cells[0].filename]
    public_lines = code.partition("BEGIN HIDDEN TESTS")[0].count("\n")
    secret = step.is_hidden and max(lines, default=math.inf) > public_lines
    if is_placeholder(error) or (isinstance(error, Mistake) and error.diagnosis == NOT_ATTEMPTED):
        return Outcome("unattempted", NOT_ATTEMPTED)
    if isinstance(error, Mistake) and we_raised:
        return Outcome("wrong", _short(error.diagnosis if secret else error), error.diagnosis)
    kind = next(c.__name__ for c in type(error).__mro__ if vars(builtins).get(c.__name__) is c)
    if isinstance(error, AssertionError) and we_raised:
        message = "A hidden check failed." if secret else f"A check failed. {_short(error)}"
        return Outcome("wrong", message.strip(), f"{step.name} failed")
    message = kind if secret else f"{kind}: {_short(error)}"
    if theirs:
        message += f"\nIt arose in your line: {_short(theirs[-1].line)}"
    return Outcome(_status(error), message, f"The code raised {kind}")


def _status(error: BaseException) -> str:
    if isinstance(error, MemoryError) or "allocate memory" in _short(error):  # torch's wording
        return "memory"
    if isinstance(error, ImportError):
        return "import"
    return "error" if isinstance(error, Exception) else "crash"  # as when it calls sys.exit()


def _short(value: object) -> str:
    return encodable(str(value)[:MAX_MESSAGE])
