import examples
import pytest
import torch
from drawn import cells, wait_for
from playwright.sync_api import expect

from tutorial_lib.core.masks import pseudo

pytestmark = pytest.mark.browser


def test_choosing_blocks_changes_the_mask_the_attention_and_the_predictions(lab):
    lab.show("viz.BlockPicker(unilm, wordpiece, 'the rain stays in plain')")
    view, chips = lab.page.locator(".wsw-blocks"), lab.page.locator(".wsw-chip")
    wait_for(view, "[]/0/0")
    expect(chips.first).to_be_disabled()
    for position, blocks in (
        (2, "[[2]]"),
        (6, "[[2],[6]]"),
        (4, "[[2],[6],[4]]"),
        (6, "[[2],[4]]"),
    ):
        chips.nth(position).click()
        wait_for(view, f"{blocks}/0/0")
    view.get_by_label("Add the next token: step 2").press("Enter")
    wait_for(view, "[[2],[4,5]]/0/0")
    lab.page.keyboard.press("Shift+Tab")  # the focus has survived the redraw
    lab.page.keyboard.press("Enter")
    wait_for(view, "[[4,5],[2]]/0/0")
    view.locator(".wsw-layer").select_option(index=1)
    wait_for(view, "[[4,5],[2]]/1/0")

    [text], _ = examples.bert_inputs("the rain stays in plain")
    mask, positions, kinds = pseudo(8, [[4, 5], [2]])
    tokens = torch.where(torch.tensor([kind in ("M", "P") for kind in kinds]), 3, text[positions])
    inputs = tokens[None], None, mask, positions[None]
    wanted = examples.weights_of(examples.unilm, *inputs)[1][0].masked_fill(~mask, torch.nan)
    drawn_mask, drawn = (cells(canvas, 14, 14) for canvas in view.locator("canvas").all())
    assert torch.equal(drawn_mask.isnan(), ~mask)
    torch.testing.assert_close(drawn, wanted, atol=0.005, rtol=0, equal_nan=True)
    at_mask, at_pseudo = examples.unilm(*inputs)[0, [2, 12]].softmax(dim=-1)[:, text[2]]
    said = f"rain gets {at_mask:#.2g} at M2 and {at_pseudo:#.2g} at P2."
    expect(view.locator(".wsw-predictions")).to_contain_text(said)
