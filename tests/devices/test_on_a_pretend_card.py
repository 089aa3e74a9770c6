"""Every lesson, solution and task, on a stand-in for Colab's T4. Each has a process of its own."""

import json
import math
import subprocess
import sys
from pathlib import Path

import pytest

from tutorial_lib.recipes.runner import RECIPES
from tutorial_lib.tools.doctor import write_samples
from tutorial_lib.tools.working_copy import notebooks_in

pytestmark = pytest.mark.pretend_cuda
HERE = Path(__file__).parent
INSTALL = f"import sys; sys.path.append({str(HERE)!r}); import pretend_cuda; pretend_cuda.install()"
NO_MODEL_ON_THE_CARD = "01_tokenizers", "a1_tokenizers_and_attention", "a5_ernie"


def on_the_card(*arguments, folder=None):
    command = [sys.executable, "-X", "utf8", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr[-4000:]
    return done


@pytest.mark.lessons
@pytest.mark.parametrize("path", notebooks_in() + notebooks_in("instructor"), ids=lambda p: p.stem)
def test_a_notebook_runs_and_uses_the_card(path):
    from nbformat.v4 import new_code_cell

    from tutorial_lib.tools.notebooks import execute, read_notebook

    notebook = read_notebook(path)
    peak = new_code_cell("print(pretend_cuda.memory['peak'])")
    notebook.cells = [new_code_cell(INSTALL), *notebook.cells, peak]
    execute(notebook, path.stem, "quick")
    assert (int(peak.outputs[0].text) > 10_000) != (path.stem in NO_MODEL_ON_THE_CARD)


@pytest.mark.parametrize("task", sorted({kind.task for kind in RECIPES}))
def test_a_task_trains_at_the_scale_that_a_card_gets(task, tmp_path, monkeypatch):
    monkeypatch.delenv("COURSE_SCALE")
    samples, course = write_samples(tmp_path), HERE / "pretend_cuda.py"
    batch = 128 if task in ("translate", "mlm", "xlnet", "pmlm") else 2  # tokens, or examples
    small = "--steps", 2, "--batch", batch, "--accumulate", 2, "--json"
    if task == "ernie":  # or it would train its vectors in full
        on_the_card(course, "train", "transe", *samples["transe"], *small, "--out", tmp_path / "g")
        samples[task][-1] = tmp_path / "g"
    done = on_the_card(course, "train", task, *samples[task], *small, "--out", tmp_path / "model")
    metrics = json.loads(done.stdout)["metrics"]
    assert metrics and all(map(math.isfinite, metrics.values())) and "nan" not in done.stderr


FAULTS = {  # each with what CUDA says, and the same code put right
    "x + torch.ones(3)": ("same device", "x + torch.ones(3, device=x.device)"),
    "x[0] * torch.arange(3)": ("same device", "x[0] * torch.tensor(3)"),
    "torch.ones(9)[x[0].long()]": ("same device", "x[torch.tensor([0, 1])]"),
    "torch.nn.Linear(3, 3)(x)": ("same device", "torch.nn.Linear(3, 3).to(x.device)(x)"),
    "x.T.numpy()": ("to numpy", "x.T.cpu().numpy()"),
    "numpy.asarray(x)": ("to numpy", "numpy.asarray(x.tolist())"),
    "x.multinomial(1, generator=torch.Generator())": ("generator", "x.multinomial(1)"),
    "(x @ x).masked_fill(x > 0, -1e9)": ("overflow", "(x @ x).masked_fill(x > 0, -torch.inf)"),
    "x.index_put_((x[0] > 0,), x @ x)": ("dtypes", "x.index_put_((x[0] > 0,), (x @ x).exp())"),
    "int((300 * x @ x * 300)[0, 0])": ("infinity", "int((x @ x).float()[0, 0] * 90_000)"),
}
TRY_EACH = f"""{INSTALL}
import json, numpy, torch
said = []
for code in sys.argv[1:]:
    x = torch.ones(3, 3).to("cuda")
    try:
        with torch.autocast("cuda", torch.float16):
            eval(code)
        said.append("")
    except Exception as error:
        said.append(str(error))
print(json.dumps(said))
"""


def test_the_stand_in_refuses_each_kind_of_fault_and_accepts_its_cure():
    causes, cures = zip(*FAULTS.values(), strict=True)
    said = json.loads(on_the_card("-c", TRY_EACH, *FAULTS, *cures).stdout)
    assert said[len(FAULTS) :] == [""] * len(cures)
    assert [cause for cause, text in zip(causes, said, strict=False) if cause not in text] == []
