import json

import pytest
from playwright.sync_api import expect

from tutorial_lib.tools.working_copy import copy_files, working_files

pytestmark = pytest.mark.browser

IDLE = "jupyterapp.shell.currentWidget.sessionContext.session.kernel.status === 'idle'"
SELECT = """async ([words]) => {
  const notebook = jupyterapp.shell.currentWidget.content;
  const has = ({ model }) => model.type === "code" && model.sharedModel.getSource().includes(words);
  notebook.activeCellIndex = notebook.widgets.findIndex(has);
  await notebook.scrollToItem(notebook.activeCellIndex);
}"""
VIEWER = """
import torch
from tutorial_lib import viz
viewer = viz.AttentionViewer(torch.eye(2).expand(2, 2, 2), "ab")
"""


def test_the_lab_opens_on_lesson_00_and_it_runs_to_the_end(lab):
    lab.visit()
    expect(lab.page.locator(".jp-Notebook h1").first).to_contain_text("A tour of the course")
    lab.command("notebook:run-all-cells")
    lab.page.wait_for_function(
        "window.jupyterapp.shell.currentWidget.model.toString().includes('Results at quick')"
    )
    assert "widget-view" in lab.page.evaluate("jupyterapp.shell.currentWidget.model.toString()")


def test_a_new_lesson_has_no_run_cells_no_install_code_and_no_nbgrader_in_sight(lab):
    lab.visit("lab/workspaces/new/tree/03_transformer.ipynb")
    first = lab.page.locator(".jp-CodeCell").first
    expect(first.locator(".jp-Placeholder-content")).to_contain_text("On Google Colab")
    assert set(lab.page.locator(".jp-InputPrompt:visible").all_inner_texts()) <= {"", "[ ]:"}
    page = lab.page.locator("body")
    expect(page).to_contain_text("Create Assignment")  # the panel that instructors write with
    for words in ("Validate", "Nbgrader", "Jupyter news"):
        expect(page).not_to_contain_text(words)
    lab.page.wait_for_timeout(3000)  # JupyterLab complains if a kernel ends while it starts up
    lab.stop_kernels()


def test_a_table_shows_markup_and_dollars_as_text(lab):
    lab.run("from tutorial_lib import viz\nviz.table(['a'], [['<i>$1 or $2</i>']])")
    expect(lab.page.locator(".jp-OutputArea td")).to_have_text("<i>$1 or $2</i>")


def test_filling_in_a_blank_answers_explains_and_shows_text_as_text(lab):
    lab.run(
        "from tutorial_lib import CourseError, viz\n"
        "def fill(text):\n"
        "    if '_' not in text:\n"
        "        raise CourseError('No <mask> here.')\n"
        "    return [(text, 0.75), ('other', 0.25)]\n"
        "viz.FillInTheBlank(fill, 'a _')"
    )
    box, guesses = lab.page.locator(".widget-text input"), lab.page.locator(".wsw-guesses")
    expect(guesses).to_contain_text("a _0.750other0.250")
    for text, shown in [("none", "No <mask> here."), ("<b>$x_ or $y</b>", "<b>$x_ or $y</b>0.750")]:
        box.fill(text)
        box.press("Enter")
        expect(guesses).to_contain_text(shown)


def test_the_stop_button_pauses_training_and_keeps_the_model(lab):
    lab.run(
        "from tutorial_lib import viz\n"
        "from tutorial_lib.lessons.tour import DateModel, date_examples\n"
        "from tutorial_lib.training import Plan, Trainer\n"
        "model = DateModel(date_examples(99))\n"
        "plan, curve = Plan(10**6, 1e-3), viz.LiveCurve()\n"
        "Trainer(model.network, model.objective, plan, callbacks=[curve]).run()"
    )
    expect(lab.page.locator(".jp-OutputArea img")).to_be_visible()
    lab.command("notebook:interrupt-kernel")
    expect(lab.page.locator(".jp-OutputArea")).to_contain_text(
        "The model keeps what it has learned"
    )


def outputs_of(lab):
    cells = lab.page.evaluate("jupyterapp.shell.currentWidget.model.toJSON().cells")
    return json.dumps([cell.get("outputs") for cell in cells])


def run_up_to(lab, lesson, words, answer=None):
    """Open the lesson in a new kernel, and run it as far as the cell that holds those words."""
    lab.visit(f"lab/workspaces/{lesson[:2]}/tree/{lesson}.ipynb")
    lab.page.evaluate(SELECT, [words])
    if answer:
        lab.command("notebook:enter-edit-mode")
        expect(lab.page.locator(".jp-Cell.jp-mod-active .cm-focused")).to_be_visible()
        lab.page.keyboard.press("ControlOrMeta+a")
        lab.page.keyboard.insert_text(answer)
    lab.command("notebook:run-all-above")
    lab.command("notebook:run-cell")
    return lab.page.locator(".jp-Cell.jp-mod-active .jp-OutputArea")


def test_a_part_written_in_one_lesson_is_in_use_in_the_next(lab):
    answer = (
        "%%part causal_mask\ndef causal_mask(length, device=None):\n"
        "    return torch.ones(length, length, dtype=torch.bool, device=device).tril()"
    )
    feedback = run_up_to(lab, "02_attention", "%%part causal_mask", answer)
    expect(feedback).to_contain_text("It is kept in my_models.py")
    opening = run_up_to(lab, "03_transformer", "MyParts(")
    expect(opening).to_contain_text("Yours, from earlier lessons: causal_mask.")
    asked = "print(causal_mask.__code__.co_filename)"
    lab.page.evaluate(SELECT, ["vector_for_dog"])
    lab.page.evaluate(
        "s => jupyterapp.shell.currentWidget.content.activeCell.model.sharedModel.setSource(s)",
        asked,
    )
    lab.command("notebook:run-cell")
    expect(opening).to_have_text("<your causal_mask>")
    lab.stop_kernels()


def test_a_stopped_cell_finishes_halts_run_all_and_goes_on_when_run_again(lab):
    lab.run(
        "from tutorial_lib import viz\n"
        "from tutorial_lib.lessons import begin, tour\n"
        "from tutorial_lib.training import Plan, Trainer\n"
        "begin()",
        "model, plan = tour.DateModel(tour.date_examples(99)), Plan(10**6, 1e-3)\n"
        "Trainer(model.network, model.objective, plan, callbacks=[viz.LiveCurve()]).run()\n"
        "print('the end', 'of the cell')",
        "print('the next', 'cell')",
    )
    for words in "the end of the cell", "Resuming from step":
        expect(lab.page.locator(".jp-OutputArea img")).to_be_visible()
        lab.command("notebook:interrupt-kernel")
        expect(lab.page.locator(".jp-OutputArea").nth(1)).to_contain_text("Paused after step")
        lab.page.wait_for_function(IDLE)
        assert words in outputs_of(lab) and "the next cell" not in outputs_of(lab)
        if "end" in words:
            lab.page.evaluate(SELECT, ["10**6"])
            lab.command("notebook:run-cell")
            expect(lab.page.locator(".jp-OutputArea").nth(1)).to_contain_text("Resuming")
    lab.stop_kernels()  # `begin` has changed this one


def test_an_error_planted_in_a_callback_is_caught(lab):
    lab.run(VIEWER, "viewer.observe(lambda change: 1 / 0, 'head')", "viewer")
    lab.page.locator(".wsw-head").select_option(index=1)
    assert "ZeroDivisionError" in lab.wait_for_problem("ZeroDivisionError")


@pytest.mark.parametrize("place", ["const stop = watch", "event.preventDefault();"])
def test_an_error_planted_in_the_javascript_is_caught(place, lab):
    lab.run(VIEWER, f"viewer._esm = viewer._esm.replace('{place}', 'planted(); {place}')", "viewer")
    if "event" in place:
        lab.page.locator(".wsw-stage").press("ArrowRight")
    assert "JavaScript" in lab.wait_for_problem("JavaScript")


def test_a_console_error_and_an_outside_request_are_caught(lab):
    lab.run("1")
    outside = "http://127.0.0.1:1/planted"  # not the server's address, and answered by the test
    lab.page.route(outside, lambda route: route.abort())
    lab.page.evaluate(
        "url => { console.error('planted'); return fetch(url).catch(String) }", outside
    )
    lab.page.wait_for_timeout(500)
    problems = " ".join(lab.problems())
    assert "JavaScript: planted" in problems and f"Outside request: {outside}" in problems


def saved(lab, name):
    return json.loads((lab.server.folder / name).read_bytes())


def test_a_saved_lesson_opens_with_its_pictures_and_its_link_to_the_glossary_works(lab):
    run_up_to(lab, "01_tokenizers", "begin()")
    source = VIEWER + "viewer"
    lab.page.evaluate(
        "s => jupyterapp.shell.currentWidget.content.activeCell.model.sharedModel.setSource(s)",
        source,
    )
    lab.command("notebook:run-cell")
    lab.page.locator(".wsw-stage").press("ControlOrMeta+s")  # with the focus in the widget
    lab.page.wait_for_function("!jupyterapp.shell.currentWidget.model.dirty")
    assert "AttentionViewer" in json.dumps(saved(lab, "01_tokenizers.ipynb"))
    lab.visit("lab/workspaces/again/tree/01_tokenizers.ipynb")
    lab.page.evaluate(SELECT, ["AttentionViewer"])
    expect(lab.page.locator(".jp-Cell.jp-mod-active .jp-OutputArea img")).to_be_visible()
    lab.page.evaluate(
        "() => { const n = jupyterapp.shell.currentWidget.content;"
        " return n.scrollToItem(n.widgets.length - 2) }"
    )
    lab.page.get_by_role("link", name="glossary").last.click()
    expect(lab.page.locator(".jp-MarkdownViewer h1")).to_contain_text("Glossary")
    lab.stop_kernels()


def test_a_lesson_that_was_only_opened_and_saved_still_gets_updates(lab):
    name = "13_knowledge_graphs.ipynb"
    lab.visit(f"lab/workspaces/13/tree/{name}")
    lab.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    content = working_files()[name]
    assert (lab.server.folder / name).read_bytes() != content
    lab.page.wait_for_timeout(3000)  # JupyterLab complains if a kernel ends while it starts up
    lab.stop_kernels()
    update = {name: content.replace(b"TransE", b"TransF")}
    assert copy_files(lab.server.folder, update).copied == [name]


def test_shift_and_enter_in_a_widget_runs_its_cell(lab):
    lab.run(VIEWER + "runs = 0", "runs += 1\nprint('run', runs)\nviewer", "pass")
    lab.page.locator(".wsw-stage").click()
    lab.page.keyboard.press("Shift+Enter")
    expect(lab.page.locator(".jp-Notebook")).to_contain_text("run 2")


def test_the_explorer_saves_what_is_on_show_and_never_over_a_file(lab):
    lab.run(VIEWER, "viewer")
    lab.page.locator(".wsw-head").select_option(index=1)
    for name in ("attention.html", "attention-2.html"):
        lab.page.get_by_role("button", name="save page").click()
        expect(lab.page.locator(".wsw-saved")).to_contain_text(name)
    assert '"head": 1' in (lab.server.folder / name).read_text(encoding="utf-8")
    lab.page.get_by_role("button", name="save picture").click()
    expect(lab.page.locator(".wsw-saved")).to_contain_text("attention.png")
    expect(lab.page.locator(".wsw-silence")).to_be_hidden()


def test_after_a_restart_a_view_says_to_run_its_cell_again(lab):
    lab.run(VIEWER, "viewer")
    expect(lab.page.locator(".wsw-head")).to_be_visible()
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    lab.page.wait_for_function(IDLE)
    lab.page.locator(".wsw-head").select_option(index=1)
    expect(lab.page.locator(".wsw-silence")).to_contain_text("run this cell again")
    lab.stop_kernels()
