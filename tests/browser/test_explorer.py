import examples
import pytest
import torch
from drawn import assert_heat_map, assert_no_markup, cells, wait_for
from examples import AWKWARD, bert_inputs, bpe, weights_of
from playwright.sync_api import expect

from tutorial_lib.core.masks import causal_mask

pytestmark = pytest.mark.browser
PAIR = "the rain stays", "in plains"  # [CLS] the rain stay ##s [SEP] in plain ##s [SEP]


@pytest.mark.parametrize(("query", "word"), [(2, "rain"), (-2, "##s")])
def test_it_opens_at_the_row_that_is_asked_for(query, word, lab):
    lab.page.mouse.move(0, 0)  # or it would point at a row itself
    lab.show(f"viz.explore(bert, wordpiece, *{PAIR}, query={query})")
    expect(lab.page.locator(".wsw-readout")).to_contain_text(f"{word} → ")


def test_every_control_draws_what_the_tensor_holds(lab):
    lab.show(f"viz.explore(bert, wordpiece, *{PAIR})")
    view, layers = lab.page.locator(".wsw-viewer"), weights_of(examples.bert, *bert_inputs(*PAIR))
    wait_for(view, "self/0/0")
    assert_heat_map(view, layers[0][0])
    small = torch.stack([cells(c, 10, 10) for c in view.locator(".wsw-thumbnail canvas").all()])
    torch.testing.assert_close(small**2, torch.cat(layers), atol=0.012, rtol=0)

    view.get_by_title("layer 1, head 2").click()
    wait_for(view, "self/1/2")
    assert_heat_map(view, head := layers[1][2])
    view.locator(".wsw-rows div").nth(2).hover()
    expect(view.locator(".wsw-readout")).to_contain_text(f": {head[2].max():.3f}")
    view.locator(".wsw-frame canvas").hover(position={"x": 45, "y": 75})
    expect(view.locator(".wsw-readout")).to_have_text(f"rain → the: {head[2, 1]:.3f}")

    view.locator(".wsw-query_group").select_option("A")
    view.locator(".wsw-key_group").select_option("B")
    expect(view.locator(".wsw-columns div")).to_have_text(["in", "plain", "##s", "[SEP]"])
    assert_heat_map(view, head[:6, 6:])
    view.locator(".wsw-merged").check()
    expect(view.locator(".wsw-rows div")).to_have_text(["[CLS]", "the", "rain", "stays", "[SEP]"])
    rows = torch.stack([head[0], head[1], head[2], (head[3] + head[4]) / 2, head[5]])
    assert_heat_map(view, words := torch.stack([rows[:, 6], rows[:, 7:9].sum(1), rows[:, 9]], 1))

    view.locator(".wsw-view").select_option("arcs")
    drawn, top = torch.zeros_like(words), float(view.locator(".wsw-top").text_content())
    for arc in view.locator(".wsw-all path").all():
        link = tuple(map(int, arc.get_attribute("data-link").split()))
        drawn[link] = top * float(arc.get_attribute("stroke-opacity"))
    torch.testing.assert_close(drawn, words, atol=0.021, rtol=0)
    view.locator(".wsw-side-key bdi").nth(1).hover()
    expect(view.locator(".wsw-readout")).to_contain_text(f"→ plains: {words[:, 1].max():.3f}")


def test_typing_updates_it_and_a_text_that_cannot_be_shown_is_explained(lab):
    lab.show("viz.explore(bert, wordpiece, 'the rain')")
    view = lab.page.locator(".wsw-viewer")
    box, rows = view.locator(".wsw-box").first, view.locator(".wsw-rows div")
    box.press("End")
    box.press_sequentially(" in add")  # a and dd are JupyterLab's keys to insert and delete cells
    expect(rows).to_have_text(["[CLS]", "the", "rain", "in", "[UNK]", "[SEP]"])
    assert_heat_map(view, weights_of(examples.bert, *bert_inputs("the rain in add"))[0][0])
    for text, why in [
        ("rain " * 30, "32 tokens is more than the model's limit of 20"),
        ("", "empty"),
    ]:
        box.fill(text)
        expect(view.get_by_role("alert")).to_contain_text(why)
        expect(rows).to_have_count(6)
    box.fill("yes [MASK]")
    expect(rows).to_have_text(["[CLS]", "yes", "[MASK]", "[SEP]"])
    expect(view.get_by_role("alert")).to_be_hidden()


def test_a_translators_three_parts_by_keyboard_alone(lab):
    lab.show("viz.explore(translator, bpe, 'abcd', 'xy')")
    view = lab.page.locator(".wsw-viewer")
    ids = torch.tensor([[*bpe.encode("abcd"), 2]]), torch.tensor([[1, *bpe.encode("xy")]])
    layers, keys = weights_of(examples.translator, *ids), lab.page.keyboard
    wait_for(view, "cross/0/0")
    assert_heat_map(view, layers[3][0])
    view.locator(".wsw-part").press("ArrowUp")
    wait_for(view, "decoder/0/0")
    for key in ["Tab"] * 5 + ["ArrowDown", "ArrowRight"]:  # past the controls, to the thumbnails
        keys.press(key)
    wait_for(view, "decoder/1/1")
    assert_heat_map(view, layers[4][1], causal_mask(3))
    for key in ["Tab", "ArrowDown", "ArrowRight", "ArrowRight"]:
        keys.press(key)
    expect(view.locator(".wsw-readout")).to_have_text("x → y: hidden by the mask")
    view.locator(".wsw-part").select_option("encoder")
    wait_for(view, "encoder/1/1")
    assert_heat_map(view, layers[1][1])


def test_a_weight_of_zero_is_not_drawn_as_forbidden_and_views_keep_apart(lab):
    make = "viz.AttentionViewer([torch.eye(2).expand(2, 2, 2), torch.ones(1, 2, 2) / 2], 'ab')"
    lab.show(f"for _ in range(8):\n    display({make})")
    views = lab.page.locator(".wsw-viewer")
    expect(views).to_have_count(8)
    views.nth(5).locator(".wsw-head").select_option("1")
    views.nth(5).locator(".wsw-layer").select_option("1")  # which has no head 1
    wait_for(views.nth(5), "self/1/0")
    for index, view in enumerate(views.all()):
        assert_heat_map(view, torch.ones(2, 2) / 2 if index == 5 else torch.eye(2))


def test_twelve_layers_of_512_tokens_show_one_labelled_slice(lab):
    received = []
    lab.page.on("websocket", lambda s: s.on("framereceived", lambda f: received.append(len(f))))
    lab.show(
        "layers = [torch.eye(512).roll(n, 1).expand(12, 512, 512) for n in range(12)]\n"
        "viz.AttentionViewer(layers, [f't{i}' for i in range(512)])"
    )
    lab.page.locator(".wsw-layer").select_option(index=11)
    expect(lab.page.locator(".wsw-readout")).to_have_text("t0 → t11: 1.000")
    expect(lab.page.locator(".wsw-rows div").nth(1)).to_have_text("t12 12")
    assert sum(received) < 4 * 512 * 512 * 2  # the two heads that were shown, and not all 144


def test_tokens_are_text_in_every_view_and_colours_follow_the_theme(lab):
    lab.show(
        "display(viz.AttentionViewer(torch.eye(9), AWKWARD))\n"
        "display(viz.AttentionViewer(torch.eye(9), AWKWARD, view='arcs'))\n"
        "display(viz.QueryKeyView.of(torch.eye(9), torch.eye(9), AWKWARD))\n"
        "display(viz.MaskPlayground(tokens=AWKWARD))\n"
        "for start in 0, 4:\n"
        "    logits = lambda: gpt(torch.tensor([[5]]))[0, 0, :5]\n"
        "    display(viz.HeadSwitchboard(gpt, viz.Question(logits, AWKWARD[start:].__getitem__)))"
    )
    views = lab.page.locator(".wsw")
    expect(views).to_have_count(6)
    for view, tokens in zip(views.all(), [*[AWKWARD] * 4, AWKWARD[:5], AWKWARD[4:]], strict=True):
        assert set(tokens) <= set(view.locator("bdi").all_text_contents())
        assert_no_markup(view)
    for theme, paper in [("Dark", "rgb(17, 17, 17)"), ("Light", "rgb(255, 255, 255)")]:
        lab.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        for view in views.all():
            expect(view).to_have_css("background-color", paper)
