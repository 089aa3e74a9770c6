"""The process in which students' code runs: `python -m tutorial_lib.classroom.worker`.

It reads a job from each line of standard input, and writes a line for each step that it has run.
Importing torch takes longer than grading does. So on Linux this process imports it once and forks
for each job. Elsewhere it runs one job and exits.
"""

import ast
import builtins
import contextlib
import inspect
import io
import json
import linecache
import numbers
import os
import random
import signal
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any, TextIO

import numpy
import psutil
import torch
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from tutorial_lib.classroom.cells import MAX_TEXT, encodable
from tutorial_lib.classroom.checking import SEED_VARIABLE
from tutorial_lib.classroom.steps import OUR_FILE, STUDENTS_FILE, Outcome, Step, explain

MAX_FILE_BYTES = 2**28


class _Shell(InteractiveShell):
    """Understands a notebook's magics. `!pip install` would change every student's packages."""

    def init_virtualenv(self) -> None:
        pass

    def enable_gui(self, gui: Any = None) -> None:
        pass

    def system(self, command: str) -> None:
        print("Shell commands are not run in grading.")


class _Printed(io.StringIO):
    def write(self, text: str) -> int:
        super().write(text[: max(0, MAX_TEXT - self.tell())])
        return len(text)


def _execute(shell: _Shell, code: str, file: str) -> Any:
    """Run a cell, and return the value of its last line."""
    linecache.cache[file] = (len(code), None, code.splitlines(keepends=True), file)
    tree = ast.parse(code, file)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, file, "exec"), shell.user_ns)
    if isinstance(last, ast.Expr):
        return eval(compile(ast.Expression(last.value), file, "eval"), shell.user_ns)
    return None


def _run_step(shell: _Shell, step: Step, index: int, seed: int) -> Outcome:
    for start in (random.seed, numpy.random.seed, torch.default_generator.manual_seed):
        start(seed)
    file = f"{OUR_FILE if step.kind in ('check', 'given') else STUDENTS_FILE} {index}>"
    code, printed = step.source, _Printed()
    try:
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            value = _execute(shell, code := shell.transform_cell(code), file)
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        outcome = Outcome("ok", value=float(value) if is_number and step.kind == "check" else None)
    except BaseException as error:  # sys.exit() too
        outcome = explain(error, step, code)
    return replace(outcome, printed="" if step.is_hidden else encodable(printed.getvalue()))


def _is_tool(value: Any) -> bool:
    return callable(value) or inspect.ismodule(value)


@contextlib.contextmanager
def _unshadowed(names: dict[str, Any], tools: dict[str, Any]) -> Iterator[None]:
    """A scratch `sum = 0` or `attention = weights` must not take a function from a check."""
    shadowed = {name: names[name] for name in tools.keys() & names if not _is_tool(names[name])}
    names.update({name: tools[name] for name in shadowed})
    yield
    names.update(shadowed)


def _run_steps(shell: _Shell, job: dict[str, Any]) -> Iterator[tuple[int, Outcome]]:
    names, tools = shell.user_ns, {k: v for k, v in vars(builtins).items() if _is_tool(v)}
    for index, fields in job["steps"]:
        step, before = Step(**fields), dict(names)
        with _unshadowed(names, tools if step.kind == "check" else {}):
            outcome = _run_step(shell, step, index, job["seed"])
        changed = {k: v for k, v in names.items() if k not in before or before[k] is not v}
        if step.kind == "given":  # the instructor may reuse a name, too
            tools = {k: v for k, v in (tools | changed).items() if _is_tool(v)}
        elif step.kind == "answer":  # and a question may ask for a variable called `sum`
            tools = {k: v for k, v in tools.items() if k not in step.asks_for}
        yield index, outcome


def _limit(megabytes: int) -> None:
    if sys.platform == "linux":  # macOS accepts a limit on memory, and then ignores it
        import resource

        memory = psutil.Process().memory_info().data + megabytes * 2**20
        for kind, most in (
            (resource.RLIMIT_DATA, memory),
            (resource.RLIMIT_FSIZE, MAX_FILE_BYTES),
            (resource.RLIMIT_CORE, 0),
        ):
            with contextlib.suppress(ValueError):  # the system's own limit is lower still
                resource.setrlimit(kind, (most, most))


def _end_with(grader: psutil.Process) -> None:
    """An endless loop must not outlive a grader that was killed."""
    with contextlib.suppress(psutil.Error):
        while grader.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


def _send(channel: TextIO, **event: Any) -> None:
    channel.write("\n" + json.dumps(event) + "\n")  # a killed job may have left half a line
    channel.flush()


def _run_job(shell: _Shell, job: dict[str, Any], channel: TextIO) -> None:
    pid = os.getpid()
    try:
        threading.Thread(target=_end_with, args=[psutil.Process(job["grader"])]).start()
        os.chdir(job["folder"])
        sys.path.insert(0, job["folder"])
        os.environ[SEED_VARIABLE] = str(job["seed"])
        _limit(job["megabytes"])
        _send(channel, started=pid)
        for index, outcome in _run_steps(shell, job):
            if os.getpid() != pid:  # the student's code forked, and this is the copy
                break
            _send(channel, step=index, outcome=asdict(outcome))
    finally:
        os._exit(0)


def main(forking: bool) -> None:
    # Students' code gets standard streams that lead nowhere, so printing cannot forge a result.
    jobs, channel = open(os.dup(0), encoding="ascii"), open(os.dup(1), "w", encoding="ascii")  # noqa: SIM115, PTH123
    shell = _Shell.instance(config=Config(HistoryManager={"enabled": False}))
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    for job in map(json.loads, jobs):
        if sys.platform == "win32" or not forking:
            _run_job(shell, job, channel)
        elif child := os.fork():
            os.waitpid(child, 0)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child, signal.SIGKILL)  # whatever it left running
            _send(channel, ended=child)
        else:
            os.setsid()
            _run_job(shell, job, channel)


if __name__ == "__main__":
    main(forking="--fork" in sys.argv)
