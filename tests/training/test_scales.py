import math
import pkgutil
from functools import cache
from importlib import import_module

import pytest
import torch

from tutorial_lib import CourseError, devices, lessons
from tutorial_lib.lessons import scaling_up
from tutorial_lib.recipes.findings import bleu
from tutorial_lib.recipes.runner import RECIPES, Request, recipe_for
from tutorial_lib.tools import doctor
from tutorial_lib.training import scales
from tutorial_lib.training.metrics import frequency_loss
from tutorial_lib.training.scales import Size, Sizes
from tutorial_lib.training.schedules import triangle, warm_up_and_decay

MODULES = [
    import_module(f"{lessons.__name__}.{m.name}") for m in pkgutil.iter_modules(lessons.__path__)
]
TABLES = [kind.sizes for kind in RECIPES]
TABLES += [
    table for module in MODULES for table in vars(module).values() if isinstance(table, Sizes)
]


@pytest.mark.parametrize("sizes", [table for table in TABLES if isinstance(table.quick, Size)])
def test_every_training_has_every_scale_and_a_gpu_runs_the_laptops(sizes):
    quick, laptop, gpu = map(sizes.current, Sizes._fields)
    assert quick.steps < laptop.steps and (gpu is laptop or sizes is scaling_up.SIZES)
    for size in quick, laptop, gpu:
        assert bool(size.batch) != bool(size.batch_tokens)
        assert size.d_model % size.heads == 0 and size.warmup < size.steps


@pytest.mark.parametrize("task", sorted({kind.task for kind in RECIPES}))
def test_at_gpu_scale_only_a_users_large_data_gets_more_steps_and_never_a_second_pass(task):
    def steps(scale, data, epoch):
        return recipe_for(task, Request(data, scale=scale)).plan(epoch).steps

    usual = steps("laptop", "mine.txt", 10**9)
    assert (
        recipe_for(task, Request(scale="gpu")).size
        == recipe_for(task, Request(scale="laptop")).size
    )
    assert steps("gpu", None, 3 * usual) == usual
    assert steps("gpu", "mine.txt", 9) == steps("laptop", "mine.txt", 9)
    assert [steps("gpu", "mine.txt", n * usual) / usual for n in (0.5, 3, 99)] == [1, 3, 20]


@pytest.fixture
def card(monkeypatch):
    """Pretend to have a card, on which the first kernel raises that error, or runs."""

    def pretend(error=None, available=True):
        def ones(*shape, device):
            if error:
                raise error
            return torch.zeros(shape)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
        monkeypatch.setattr(devices.shutil, "which", lambda _: error and "nvidia-smi")
        monkeypatch.setattr(torch, "ones", ones)

    monkeypatch.delenv("COURSE_SCALE")
    monkeypatch.delenv("COURSE_DEVICE")
    for name in ("default_device", "cuda_fault"):  # with empty caches
        monkeypatch.setattr(devices, name, cache(getattr(devices, name).__wrapped__))
    monkeypatch.setattr(doctor, "cuda_fault", devices.cuda_fault)
    return pretend


def test_a_gpu_reads_longer_texts_only_where_that_was_measured_to_do_no_harm():
    def length(task, scale):
        return recipe_for(task, Request(data="mine.txt", scale=scale)).size.length

    tasks = "translate mlm xlnet pmlm classify tag span seq2seq".split()  # noqa: SIM905
    longer = {task: n for task in tasks if (n := length(task, "gpu")) != length(task, "laptop")}
    assert longer == {"mlm": 64, "pmlm": 64, "classify": 256}


@pytest.mark.parametrize(("cuda", "scale"), [(False, "laptop"), (True, "gpu")])
def test_the_default_scale_follows_the_device(cuda, scale, card, monkeypatch, capsys):
    card(available=cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)  # it is opt-in
    assert scales.current_scale() == scale and scales.current_scale("quick") == "quick"
    assert devices.pick_device().type == ("cuda" if cuda else "cpu")
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("error", "available"),
    [
        (RuntimeError("CUDA error: no kernel image is available\nFor debugging"), True),
        (RuntimeError("The NVIDIA driver on your system is too old"), False),
        (AssertionError("Torch not compiled with CUDA enabled"), False),
    ],
)
def test_a_card_that_cannot_run_gives_way_to_the_cpu_and_says_why(error, available, card, capsys):
    card(error, available)
    assert devices.pick_device().type == "cpu" and scales.current_scale() == "laptop"
    assert capsys.readouterr().err.count(cause := str(error).splitlines()[0]) == 1
    [problem] = [finding for finding in doctor.examine() if finding.subject == "Device"]
    assert cause in problem.detail and "driver" in problem.remedy


def test_a_card_that_is_asked_for_and_cannot_run_is_refused_with_the_cause(card, monkeypatch):
    card(RuntimeError("CUDA error: no kernel image is available"))
    monkeypatch.setenv("COURSE_DEVICE", "cuda")
    with pytest.raises(CourseError, match="COURSE_DEVICE is 'cuda'.*no kernel image"):
        devices.pick_device()
    [problem] = [finding for finding in doctor.examine() if finding.subject == "Device"]
    assert "no kernel image" in problem.detail and "driver" in problem.remedy


def test_a_card_that_was_full_is_tried_again(card, monkeypatch):
    card(RuntimeError("CUDA out of memory"))
    monkeypatch.setenv("COURSE_DEVICE", "cuda")
    with pytest.raises(CourseError, match="out of memory"):
        devices.pick_device()
    card()
    assert devices.pick_device().type == "cuda"


@pytest.mark.parametrize(("capability", "dtype"), [(7, torch.float16), (8, torch.bfloat16)])
def test_precision_follows_the_card(capability, dtype, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (capability, 0))
    assert devices.training_dtype(torch.device("cuda")) == dtype


def test_unknown_settings_are_named(monkeypatch):
    with pytest.raises(CourseError, match="'huge'.*quick, laptop, gpu"):
        scales.current_scale("huge")
    monkeypatch.setenv("COURSE_DEVICE", "tpu")
    with pytest.raises(CourseError, match="COURSE_DEVICE is 'tpu'"):
        devices.pick_device()


@pytest.mark.parametrize("step", [1, 100, 4000, 100_000])
def test_the_schedule_is_the_papers(step):
    papers = 512**-0.5 * min(step**-0.5, step * 4000**-1.5)
    assert warm_up_and_decay((512 * 4000) ** -0.5, 4000)(step) == pytest.approx(papers)


def test_the_triangle_peaks_once_and_never_reaches_zero():
    rates = [triangle(1.0, 3, 10)(step) for step in range(1, 11)]
    assert rates.index(1.0) == 2 and rates[2:] == sorted(rates[2:], reverse=True) and rates[-1] > 0


def test_the_baselines_and_scores_by_hand():
    loss = frequency_loss(torch.tensor([0, 0, 1]), torch.tensor([0, 2]), vocab_size=3)
    assert loss == pytest.approx(-(math.log(3 / 6) + math.log(1 / 6)) / 2)
    assert bleu(["a b c d e"], ["a b c d f"]) == pytest.approx(100 * (1 / 5) ** 0.25)


@pytest.mark.parametrize("schedule", [warm_up_and_decay(0.1, 0), triangle(0.1, 0, 50)])
def test_without_a_warm_up_the_first_step_is_the_peak(schedule):
    assert schedule(1) == 0.1 > schedule(2)


def test_a_size_without_a_warm_up_makes_a_plan():
    size = Size(steps=50, rate=0.1, warmup=0)
    assert size.warmup == 0 and size.plan().rate_at(1) == size.rate
