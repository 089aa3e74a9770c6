// Choose UniLMv2's blocks and their order, and see the mask and a real model's attention change.

function action(parent, className, name, title, run) {
  const button = element("button", className, parent);
  button.dataset.name = name; // by which the focus finds it again after a redraw
  Object.assign(button, { title, disabled: !run, onclick: run });
  return button;
}

function textChips(parent, { labels, blocks }, choose) {
  parent.replaceChildren();
  labels.forEach((label, position) => {
    const hidden = blocks.flat().includes(position);
    const isMarker = position === 0 || position === labels.length - 1;
    const without = blocks.map((block) => block.filter((at) => at !== position));
    const toggle = () => choose(hidden ? without.filter((block) => block.length) : [...blocks, [position]]);
    const chip = action(parent, `wsw-chip${hidden ? " wsw-target" : ""}`, `token ${position}`, "", isMarker ? null : toggle);
    chip.setAttribute("aria-pressed", hidden);
    token(label, chip);
    element("sub", "", chip, position);
  });
}

function stepChips(parent, { labels, blocks }, choose) {
  parent.replaceChildren();
  blocks.forEach((block, index) => {
    const step = element("div", "wsw-block", parent, `step ${index + 1}:`);
    block.forEach((position) => token(labels[position], step));
    const next = Math.max(...block) + 1;
    const grown = blocks.map((other) => (other === block ? [...block, next] : other.filter((at) => at !== next)));
    const grow = () => choose(grown.filter((other) => other.length));
    const swap = (to) => (blocks[to] ? () => choose(blocks.with(index, blocks[to]).with(to, block)) : null);
    for (const [sign, title, run] of [
      ["←", "Predict earlier", swap(index - 1)],
      ["→", "Predict later", swap(index + 1)],
      ["+", "Add the next token", next < labels.length - 1 ? grow : null],
    ]) {
      const button = action(step, "wsw-small", `${title} ${block[0]}`, title, run);
      button.textContent = sign;
      button.setAttribute("aria-label", `${title}: step ${index + 1}`);
    }
  });
}

function slotMaps(parent, { slots, weights }, readout) {
  parent.replaceChildren();
  const values = weightsIn(weights);
  const weightAt = (row, key) => values[row * slots.length + key];
  maskAndAttention(parent, "", slots, slots, weightAt, readout);
}

function predictions(parent, { labels, guesses }) {
  parent.replaceChildren();
  for (const [position, [atMask, maskBest], [atPseudo, pseudoBest]] of guesses) {
    const line = element("div", "wsw-readout", parent);
    line.append(token(labels[position]), ` gets ${atMask.toPrecision(2)} at M${position} and ${atPseudo.toPrecision(2)} at P${position}.`);
    line.append(" Their best guesses: ", token(maskBest), " and ", token(pseudoBest));
  }
}

function render({ model, el }) {
  const root = panel(model, el, "wsw-blocks");
  element("div", "wsw-title", root, "Click a token to hide it or to show it again. The arrows move a block in the order, and + makes it longer.");
  const [text, steps] = [element("div", "wsw-chips", root), element("div", "wsw-chips", root)];
  const guesses = element("div", "wsw-predictions", root);
  const menus = headMenus(model, element("div", "wsw-controls", root));
  const maps = element("div", "wsw-body", root);
  const readout = readoutIn(root);
  const choose = (blocks) => ask(model, { blocks });

  return watch(model, ["shown"], () => {
    const shown = model.get("shown");
    const focused = root.contains(document.activeElement) && document.activeElement.dataset.name;
    textChips(text, shown, choose);
    stepChips(steps, shown, choose);
    const again = focused && root.querySelector(`[data-name="${focused}"]`);
    if (again) (again.disabled ? again.parentNode.querySelector(":enabled") : again)?.focus();
    menus();
    slotMaps(maps, shown, readout);
    predictions(guesses, shown);
    root.dataset.shown = `${JSON.stringify(shown.blocks)}/${shown.layer}/${shown.head}`;
  });
}

export default { render };
