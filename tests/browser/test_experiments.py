"""The query and key view, the mask playground and the head switchboard."""

import copy

import examples
import pytest
import torch
from drawn import cells, wait_for
from examples import bert_inputs, bpe, wordpiece
from playwright.sync_api import expect

from tutorial_lib.core.hooks import record_attention
from tutorial_lib.core.masks import causal_mask
from tutorial_lib.core.tracing import trace

pytestmark = pytest.mark.browser


def assert_column(view, name, values, tolerance=0.006):
    texts = view.locator(f".wsw-{name}").all_text_contents()
    found = [float(text.replace("−", "-").replace("hidden", "0")) for text in texts]
    assert found == pytest.approx(values.tolist(), abs=tolerance)


def test_each_step_from_q_and_k_to_a_weight(lab):
    lab.show("viz.queries_and_keys(gpt, bpe, 'abcd', layer=1, query=1)")
    view = lab.page.locator(".wsw-query-key")
    view.locator(".wsw-head").select_option("2")
    wait_for(view, "self/1/2/1")
    view.locator(".wsw-stage").press("ArrowRight")
    wait_for(view, "self/1/2/2")
    *_, record = record_attention(examples.gpt, torch.tensor([bpe.encode("abcd")])).values()
    q, k, weights = record.q[0, 2, 2], record.k[0, 2], record.weights[0, 2, 2]
    assert_column(view, "dot", k @ q)
    assert_column(view, "scaled", k @ q / 8**0.5)
    assert_column(view, "weight", weights, 0.0006)
    strips = torch.cat([cells(canvas, 1, 8) for canvas in view.locator(".wsw-vector").all()])
    for drawn, values in (
        (strips[[0, 1, 3, 5, 7]], torch.cat([q[None], k])),
        (strips[2::2], q * k),
    ):
        torch.testing.assert_close(
            drawn * drawn.abs(), values / values.abs().max(), atol=0.01, rtol=0
        )
    view.locator(".wsw-key-row").nth(2).hover()
    expect(view.locator(".wsw-readout")).to_contain_text(f"= {weights[2]:.3f}")
    view.locator(".wsw-stage").press("ArrowDown")
    expect(view.locator(".wsw-readout")).to_contain_text("c → d: the mask hides this key")
    view.locator(".wsw-box").fill("x")
    wait_for(view, "self/1/2/0")
    expect(view.locator(".wsw-weight")).to_have_text(["1.000"])


def test_plain_tensors_with_a_bias_and_a_query_that_sees_nothing(lab):
    lab.show(
        "x = torch.tensor([[2.0, 0.0], [1.0, 1.0]])\n"
        "mask = torch.tensor([[True, True], [False, False]])\n"
        "viz.QueryKeyView.of(x, x, 'ab', mask=mask, bias=torch.tensor([-1.0, 0.5]))"
    )
    view = lab.page.locator(".wsw-query-key")
    expect(view.locator(".wsw-bias")).to_have_text(["−1.00", "0.50"])
    expect(view.locator(".wsw-score")).to_have_text(["1.83", "1.91"])
    expect(view.locator(".wsw-readout")).to_contain_text("a → b: score = 2.00 ÷ √2 + 0.50 = 1.91")
    expect(view.locator(".wsw-readout")).to_contain_text("6.7816 ÷ 13.006 = 0.521")
    view.locator(".wsw-query").select_option(index=1)
    expect(view.locator(".wsw-weight")).to_have_text(["hidden", "hidden"])


def test_the_playground_draws_what_the_tracer_finds_in_a_real_model(lab):
    lab.show("viz.MaskPlayground(tokens='abcde', depth=1)")
    view, mask = lab.page.locator(".wsw-playground"), causal_mask(5)
    verdict, readout = view.locator(".wsw-verdict"), view.locator(".wsw-readout")
    expect(verdict).to_contain_text(
        "No leak. The leak tracer, run on a real model of 1 layer, agrees"
    )
    view.get_by_title("b may see c").click()
    for key in ("ArrowDown", "ArrowRight", "Space"):  # and c may see d
        lab.page.keyboard.press(key)
    expect(verdict).to_contain_text("2 leaks")
    view.locator(".wsw-depth").select_option("2")
    expect(readout).to_have_text("A leak: input d reaches output b in 2 layers: d → c → b")
    steps = [line.get_attribute("data-step") for line in view.locator(".wsw-leak .wsw-path").all()]
    assert steps == ["3 2", "2 1"]
    mask[1, 2] = mask[2, 3] = True
    found = trace(examples.bert, torch.tensor([[5, 6, 7, 8, 9]]), mask=mask)
    drawn = [bool(text) for text in view.locator(".wsw-reach button").all_text_contents()]
    assert drawn == found.depends.flatten().tolist()
    expect(view.locator(".wsw-reach .wsw-leak")).to_have_count(len(found.leaks(causal_mask(5))))

    view.get_by_title("input e does not reach output a").click()
    expect(readout).to_have_text("Input e does not reach output a in 2 layers.")
    view.locator(".wsw-reset").click()
    expect(verdict).to_contain_text("No leak")
    view.locator(".wsw-preset").select_option("all but itself")
    expect(readout).to_contain_text("A leak: input a reaches output a by the residual connection")


def test_switching_heads_off_shows_the_prediction_of_a_model_without_them(lab):
    lab.show("viz.switchboard(bert, wordpiece, 'the [MASK] stays')")
    view, model = lab.page.locator(".wsw-switchboard"), copy.deepcopy(examples.bert)
    tokens, _ = bert_inputs("the rain stays")
    tokens[0, 2] = wordpiece.ids["[MASK]"]
    before = model(tokens)[0, 2].softmax(-1)

    def assert_shown(off, now):
        best = wordpiece.subwords[now.argmax()]
        expect(view.locator(".wsw-readout")).to_have_text(
            f"{off} of 6 heads off. Best guess: {best}"
        )
        ids = [wordpiece.ids[t] for t in view.locator(".wsw-guess-bars bdi").all_text_contents()]
        numbers = [t.split(" → ") for t in view.locator(".wsw-change").all_text_contents()]
        found = torch.tensor([[float(number) for number in pair] for pair in numbers])
        torch.testing.assert_close(found, torch.stack([before, now], 1)[ids], atol=6e-4, rtol=0)
        widths = [bar.bounding_box()["width"] for bar in view.locator(".wsw-pair .wsw-now").all()]
        assert widths == pytest.approx((220 * now[ids]).tolist(), abs=0.1)

    view.get_by_title("layer 1, head 1").click()
    model.encoder.layers[1].self_attention.sublayer.output.weight[:, 8:16] = 0
    assert_shown(1, model(tokens)[0, 2].softmax(-1))
    for key in ("ArrowUp", "ArrowRight", "ArrowRight", "Enter"):  # all of layer 0
        lab.page.keyboard.press(key)
    model.encoder.layers[0].self_attention.sublayer.output.weight[:] = 0
    assert_shown(4, now := model(tokens)[0, 2].softmax(-1))
    assert (now - before).abs().max() > 0.01
    view.locator(".wsw-reset").click()
    assert_shown(0, before)
    view.locator(".wsw-box").first.fill("no blank")
    expect(view.get_by_role("alert")).to_contain_text("exactly one [MASK]")
