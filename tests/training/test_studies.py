"""The recorded studies, which lessons plot."""

from pathlib import Path
from statistics import fmean

import pytest

from tutorial_lib.files import read_json
from tutorial_lib.lessons.ernie import ErnieStudy
from tutorial_lib.lessons.head_to_head import LAYOUTS, ObjectivesStudy
from tutorial_lib.lessons.scaling_up import step_flops
from tutorial_lib.training import studies
from tutorial_lib.training.loop import Trainer


@pytest.mark.parametrize("study", [ErnieStudy, ObjectivesStudy])
def test_a_study_was_recorded_at_todays_laptop_sizes(study):
    name = study.name
    stored = read_json(Path(studies.__file__).with_name(f"{name}.json"))
    assert stored["sizes"] == {
        task: sizes.laptop.on_record() for task, sizes in study.tables.items()
    }
    results = studies.recorded(name)
    assert {len(scores) for models in results.values() for scores in models.values()} == {3}


def test_entities_help_typing_with_any_number_of_labels():
    for scores in studies.recorded("ernie").values():
        assert min(scores["ERNIE"]) > max(scores["no entities"])


def test_every_objective_beats_none_and_the_bias_helps():
    tags = {m: fmean(s) for m, s in studies.recorded("objectives")["parts of speech"].items()}
    assert all(tags[name] > tags["none"] + 1 for name in LAYOUTS)
    assert all(tags[name] > tags[f"{name}, no bias"] + 1 for name in ("masked", "none"))


def test_the_contestants_get_equal_arithmetic_and_the_ablation_no_bias(monkeypatch):
    study, spent, run = ObjectivesStudy("quick"), {}, Trainer.run

    def run_one_step(trainer):
        if trainer.name in LAYOUTS:
            spent[trainer.name] = trainer.plan.steps * step_flops(trainer.model, trainer.objective)
        trainer.step = trainer.plan.steps - 1
        run(trainer)
        biases.append(bool(trainer.model.encoder.relative.table.any()))

    monkeypatch.setattr(Trainer, "run", run_one_step)
    for name, measure in study.parts(seed=0):
        biases = []
        assert measure().keys() >= study.exam.baselines().keys()
        assert set(biases) == {not name.endswith("no bias")}
    assert spent.keys() == LAYOUTS.keys()
    assert all(0.98 * spent["masked"] < flops <= spent["masked"] for flops in spent.values())
