"""A real `course lab`, and a Chromium that can reach nothing but loopback."""

import pytest
from lab_page import LabPage, WatchedPage
from playwright.sync_api import sync_playwright
from programs import cannot_run, find_browser, lab_server, launch

SCREEN = {"width": 1300, "height": 1100}


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        program = find_browser(playwright)
        if program is None:
            cannot_run(
                "There is no Chromium or Chrome. Install one, run `playwright install chromium`, "
                "or give its path in COURSE_BROWSER."
            )
        yield launch(playwright, program)


@pytest.fixture(scope="package")
def server(browser, tmp_path_factory):
    with lab_server(tmp_path_factory.mktemp("lab")) as server:
        yield server


@pytest.fixture(scope="package")
def shared_lab(browser, server):
    with browser.new_context(viewport=SCREEN) as context:
        yield LabPage(context.new_page(), server)


@pytest.fixture
def lab(shared_lab, request):
    """Any test that uses this fails on an error in the page or in a widget's callback."""
    failures = request.session.testsfailed
    allowed = list(shared_lab.allowed)
    shared_lab.problems()
    yield shared_lab
    problems = shared_lab.problems()
    shared_lab.page.unroute_all()
    shared_lab.allowed = allowed
    if problems or request.session.testsfailed > failures:  # so that the next one starts afresh
        shared_lab.stop_kernels()
    assert problems == []


@pytest.fixture
def tab(browser, tmp_path):
    """A tab without Jupyter, which may open the test's own files and nothing else."""
    with browser.new_context(viewport=SCREEN) as context:
        watched = WatchedPage(context.new_page(), tmp_path.as_uri())
        yield watched.page
        assert watched.problems() == []
