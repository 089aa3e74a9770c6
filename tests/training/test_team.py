"""Several batches in one update, from one process or from two."""

import json
import subprocess
import sys
from pathlib import Path

import fixtures
import pytest
import team_work
import torch
from safetensors.torch import load_file

import tutorial_lib
from tutorial_lib.core.objective import Loss, Objective
from tutorial_lib.lessons.scaling_up import launch
from tutorial_lib.recipes.pretraining import OwnStretch
from tutorial_lib.tools.benchmark import TINY
from tutorial_lib.tools.doctor import write_samples
from tutorial_lib.training.loop import Plan, Updater
from tutorial_lib.training.team import ProcessGroup


@pytest.fixture(scope="module")
def of_team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(fixtures.__file__).parent))
        patch.setenv("USE_LIBUV", "0")  # as on Windows
        launch(2, team_work.__file__, folder)
    return lambda name, rank=0: load_file(folder / f"{name} {rank}.safetensors")


def with_joined_batch(count):
    model, objective, batches = team_work.prepared()
    parts = [b | {"rows": b["rows"] + 4 * index} for index, b in enumerate(batches[:count])]
    joined = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
    return team_work.outcome(model, objective, [joined])


def assert_within(one, other, tolerance):
    torch.testing.assert_close(dict(one), dict(other), atol=tolerance, rtol=0)


@pytest.mark.parametrize(("name", "batches"), [("two", 2), ("four", 4)])
def test_two_processes_make_the_update_of_the_joined_batch(name, batches, of_team):
    assert_within(of_team(name), with_joined_batch(batches), 1e-5)
    assert_within(of_team(name), of_team(name, rank=1), 0)
    with pytest.raises(AssertionError):
        assert_within(of_team(name), with_joined_batch(1), 1e-4)


def test_accumulation_makes_the_update_of_the_joined_batch():
    found = team_work.outcome(*team_work.prepared(), accumulate=4)
    assert_within(found, with_joined_batch(4), 1e-5)


def test_every_term_of_a_loss_is_weighted_by_its_own_count(of_team):
    model, objective, batches = team_work.with_two_terms()
    joined = {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}
    wanted = team_work.outcome(model, objective, [joined])
    assert_within(team_work.outcome(*team_work.with_two_terms(), accumulate=4), wanted, 1e-5)
    assert_within(of_team("terms"), wanted, 1e-5)


@pytest.mark.parametrize("name", ["denoising", "pseudo_masked", "running_text"])
def test_accumulation_gives_the_gradient_of_each_term_s_mean(name):
    def made():
        torch.manual_seed(0)
        model, objective = fixtures.FIXTURES[name](TINY)
        plan = Plan(1, 0.0, accumulate=3, clip=1e9)
        return model, objective, Updater(model, objective, plan, torch.float32, ProcessGroup())

    model, _, updater = made()
    updater.update(0)
    plain, objective, seeder = made()
    parts = [seeder._seed(n) or objective.losses(plain, objective.batch(n)) for n in range(3)]
    terms = [zip(*(part[term] for part in parts), strict=True) for term in parts[0]]
    sum(sum(totals) / max(1, sum(counts)) for totals, counts in terms).backward()
    gradients = ({n: p.grad for n, p in m.named_parameters()} for m in (model, plain))
    assert_within(*gradients, 1e-5)


def test_a_team_resumes_with_each_ones_own_memory(of_team):
    assert_within(of_team("resumed"), of_team("whole"), 0)
    assert not torch.equal(of_team("crashed")["bias"], of_team("whole")["bias"])


def test_the_processes_share_the_batches_out_and_draw_different_numbers():
    drawn = {}

    class Noting(Objective):
        def batch(self, step):
            assert step not in drawn
            drawn[step] = float(torch.rand(()))
            return {}

        def losses(self, model, batch):
            return {"loss": Loss(model.bias.sum(), 1)}

    for rank in range(3):
        plan = Plan(2, 0.1, accumulate=2)
        updater = Updater(torch.nn.Linear(1, 1), Noting(), plan, torch.float32, ProcessGroup())
        updater.team = type("Unconnected", (ProcessGroup,), {"total": lambda _, x: x})(rank, 3)
        updater.scored.no_sync = torch.enable_grad
        updater.update(0), updater.update(1)
    assert sorted(drawn) == list(range(12)) and len(set(drawn.values())) == 12


def test_each_process_reads_on_through_its_own_stretch():
    second = OwnStretch(torch.arange(100), ProcessGroup(1, 2), lanes=1, length=6, sep=2)
    assert all(
        set(second.batch(number)["tokens"][0].tolist()) - {2} <= set(range(start, start + 6))
        for number, start in ((1, 50), (3, 56), (5, 62))
    )


def test_when_one_process_fails_the_other_does_not_wait_for_it():
    program = "import os, time; assert os.environ['RANK'] == '0', 'the cause'; time.sleep(9999)"
    with pytest.raises(tutorial_lib.CourseError, match="AssertionError: the cause"):
        launch(2, "-c", program)


@pytest.mark.skipif(sys.platform == "win32", reason="torchrun needs libuv")
def test_the_command_runs_under_torchrun_and_reports_once(tmp_path, course):
    arguments = "train", "xlnet", *write_samples(tmp_path)["xlnet"], "--steps", 6, "--out", "model"
    torchrun = sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 2
    command = *torchrun, "--local-addr", "127.0.0.1", "-m", "tutorial_lib", *arguments, "--json"
    done = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8")
    assert json.loads(done.stdout)["metrics"]["loss"] > 0 and done.stderr.count("Training on") == 1
    assert tutorial_lib.load("model")[0].bias.any()
    assert "other settings (processes)" in course(*arguments, status=2)
