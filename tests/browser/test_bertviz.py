from pathlib import Path

import examples
import pytest
from examples import AWKWARD, bert_inputs, weights_of
from playwright.sync_api import expect
from programs import cannot_run

pytestmark = pytest.mark.browser
CDN, MODULES = "https://cdnjs.cloudflare.com/ajax/libs/", Path(__file__).with_name("node_modules")
SCRIPTS = {
    "require.js/2.3.6/require.min.js": MODULES / "requirejs/require.js",
    "d3/5.7.0/d3.min.js": MODULES / "d3/dist/d3.min.js",
    "jquery/2.0.0/jquery.min.js": MODULES / "jquery/dist/jquery.min.js",
}


def serve_scripts(lab, missing=None):
    """Playwright answers these requests itself, so none of them leaves the browser."""
    if not all(file.exists() for file in SCRIPTS.values()):
        cannot_run("bertviz's scripts are missing. Install npm, and `course test` will fetch them.")

    def answer(route):
        name = route.request.url.removeprefix(CDN)
        route.abort() if name == missing else route.fulfill(path=SCRIPTS[name])

    for name in SCRIPTS:
        lab.allowed.append(CDN + name)
        lab.page.route(CDN + name, answer)


def test_both_views_draw_our_weights(lab):
    serve_scripts(lab)
    lab.show("viz.bertviz(bert, wordpiece, 'the rain', 'yes', layer=1, head=2)")
    view, frame = lab.page.locator(".wsw-bertviz"), lab.page.frame_locator(".wsw-bertviz iframe")
    lines = frame.locator("#attention .headAttention[head-index='2'] line")
    expect(lines).to_have_count(36)
    drawn = [float(line.get_attribute("stroke-opacity")) for line in lines.all()]
    head = weights_of(examples.bert, *bert_inputs("the rain", "yes"))[1][2]
    assert drawn == pytest.approx(head.flatten().tolist(), abs=1e-4)
    frame.locator("#filter").select_option("Sentence A -> Sentence B")
    expect(lines).to_have_count(8)
    view.locator(".wsw-view").select_option("model view")
    expect(frame.locator("svg line")).to_have_count(6 * 36)
    expect(frame.get_by_text("Layers")).to_be_in_viewport()
    expect(view.get_by_role("status")).to_be_hidden()


def test_cross_attention_draws_and_tokens_are_text(lab):
    serve_scripts(lab)
    lab.show(
        "display(viz.Bertviz(torch.ones(2, 9) / 9, 'ab', AWKWARD))\n"
        "display(viz.bertviz(translator, bpe, 'abc', 'x'))"
    )
    first, second = (lab.page.locator(".wsw-bertviz").nth(index) for index in (0, 1))
    expect(first.frame_locator("iframe").locator("#right text")).to_have_text(AWKWARD)
    second.locator(".wsw-part").select_option("encoder")
    expect(second.frame_locator("iframe").locator("#left text")).to_have_text([*"abc", "</s>"])


@pytest.mark.parametrize("missing", list(SCRIPTS)[:2])
def test_a_script_that_does_not_load_gets_a_plain_note(missing, lab):
    serve_scripts(lab, missing)
    lab.show("viz.bertviz(gpt, bpe, 'abc')")
    expect(lab.page.locator(".wsw-bertviz")).to_contain_text("they did not arrive")
    assert all("Failed to load resource" in problem for problem in lab.problems())
