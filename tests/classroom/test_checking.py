import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tutorial_lib.classroom import checking


def test_hidden_checks_follow_the_seed_and_leave_the_students_randomness_alone(monkeypatch):
    def drawn(seed):
        monkeypatch.setenv(checking.SEED_VARIABLE, seed)
        found = []
        checking.hidden(2)(lambda rng: found.extend([rng.random(), torch.rand(()).item()]))
        return found

    before = random.getstate(), torch.get_rng_state().tolist()
    assert drawn("1") == drawn("1") and len({*drawn("1"), *drawn("2")}) == 8
    assert (random.getstate(), torch.get_rng_state().tolist()) == before


@given(st.floats(0.05, 0.7), st.integers(0, 1000))
def test_right_chances_fit_and_wrong_ones_do_not(p, seed):
    rng = random.Random(seed)
    draws = [rng.random() < p for _ in range(3000)]
    assert checking.follows(draws, {True: p, False: 1 - p})
    assert not checking.follows(draws, {True: p + 0.12, False: 0.88 - p})
    assert not checking.follows([*draws, "impossible"], {True: p, False: 1 - p})


def test_a_diagnosis_holds_no_values():
    with pytest.raises(checking.Mistake, match="12345") as raised:
        checking.compare([1], [12345], "Wrong.")
    assert raised.value.diagnosis == "Wrong."


def test_an_answer_that_equals_everything_does_not_pass():
    class Anything:
        def __eq__(self, other):
            return True

    for right in (1.0, [1], torch.ones(1), None):
        with pytest.raises(checking.Mistake):
            checking.compare(Anything(), right, "Wrong.")


def test_changing_an_argument_is_named():
    with pytest.raises(checking.Mistake, match="changes its arguments"):
        checking.untouched(lambda x: x.mul_(2), torch.ones(2))


def test_a_view_takes_no_room_and_a_copy_does():
    with checking.Largest() as made:
        wide = torch.ones(10).expand(100, 10)
        assert made.numbers == 10
        wide.contiguous()
    assert made.numbers == 1000
