import nbformat
import pytest
from toy_assignment import toy_assignment

from tutorial_lib.classroom.release import student_version


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    path = tmp_path_factory.mktemp("private") / "toy.ipynb"
    nbformat.write(toy_assignment(), path)
    return path


@pytest.fixture(scope="session")
def released(toy):
    return nbformat.reads(student_version(toy), 4)
