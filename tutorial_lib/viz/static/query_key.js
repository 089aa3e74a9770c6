// How one query's weights arise: q, each k, their products, the scale, any bias and the softmax.

const MOST_NUMBERS = 4; // wider vectors are shown by colour alone

// The root keeps a few very large entries from washing out the rest.
const lifted = (share) => Math.sign(share) * Math.sqrt(Math.abs(share));

function vector(parent, values, scale) {
  if (values.length <= MOST_NUMBERS) {
    for (const value of values) {
      const cell = element("span", "wsw-entry", parent, signed(value, 2));
      cell.style.background = `rgb(${(value < 0 ? RED : BLUE).join(" ")} / ${(0.7 * Math.abs(value)) / scale})`;
    }
    return;
  }
  const canvas = element("canvas", "wsw-vector", parent);
  paint(canvas, 1, values.length, 1, (_, index) => lifted(values[index] / scale));
  canvas.addEventListener("pointermove", (event) => {
    const index = clamp(Math.floor((event.offsetX / canvas.clientWidth) * values.length), 0, values.length - 1);
    canvas.title = `entry ${index}: ${signed(values[index], 3)}`;
  });
}

function steps(parent, labels, shown, onPoint) {
  const [q, k] = [floats(shown.q), floats(shown.k)];
  const products = k.map((value, index) => value * q[index % q.length]);
  const [scale, productScale] = [Math.max(largest(q), largest(k)) || 1, largest(products) || 1];
  const table = element("div", "wsw-steps", parent);
  const numbers = ["dot", "scaled", ...(shown.bias ? ["bias", "score"] : [])];
  table.style.setProperty("--numbers", numbers.length);
  const row = (className) => element("div", `wsw-step ${className}`, table);
  const cell = (line, className, text) => element("span", className, line, text);
  const first = row("wsw-query-row");
  cell(first, "wsw-before", "q of ").append(token(shown.label));
  vector(cell(first), q, scale);
  const titles = ["key", "k", "q × k, entry by entry", "sum: q·k", `÷ √${q.length}`];
  const header = row("wsw-title");
  [...titles, ...(shown.bias ? ["bias", "score"] : []), "softmax"].forEach((title) => cell(header, "", title));
  return labels.map((label, key) => {
    const line = row(shown.visible[key] ? "wsw-key-row" : "wsw-key-row wsw-hatched");
    const of = (values) => values.subarray(key * q.length, (key + 1) * q.length);
    token(label, cell(line, "wsw-before"));
    vector(cell(line), of(k), scale);
    vector(cell(line), of(products), productScale);
    numbers.forEach((name) => cell(line, `wsw-number wsw-${name}`, signed(shown[name][key], 2)));
    const last = cell(line, "wsw-weight");
    if (shown.visible[key]) element("span", "wsw-bar", last).style.width = `${80 * shown.weight[key]}px`;
    last.append(shown.visible[key] ? shown.weight[key].toFixed(3) : "hidden");
    line.addEventListener("pointerenter", () => onPoint(key));
    return line;
  });
}

function workedOut(shown, key, width) {
  if (!shown.visible[key]) return ": the mask hides this key, so its weight is 0 whatever its score";
  const bias = shown.bias ? ` ${shown.bias[key] < 0 ? "−" : "+"} ${Math.abs(shown.bias[key]).toFixed(2)}` : "";
  const score = shown.score[key];
  const power = (exponent) =>
    Math.abs(exponent) > 12
      ? `exp(${signed(exponent, 2)})`
      : Math.exp(exponent).toLocaleString("en", { maximumSignificantDigits: 5 });
  return (
    `: score = ${signed(shown.dot[key], 2)} ÷ √${width}${bias} = ${signed(score, 2)}, and ` +
    `exp(score) ÷ the sum over all visible keys = ${power(score)} ÷ ${power(shown.log_sum)} = ` +
    Math.exp(score - shown.log_sum).toFixed(3)
  );
}

function render({ model, el }) {
  const root = panel(model, el, "wsw-query-key");
  const stopTexts = textBoxes(model, root);
  const controls = element("div", "wsw-controls", root);
  const menus = headMenus(model, controls);
  const queries = chooser(controls, "query", "query", (query) => ask(model, { query }));
  const stage = Object.assign(element("div", "wsw-stage", root), { tabIndex: 0 });
  describe(stage, "application", "Scores. Up and down choose a key, left and right a query.");
  const readout = readoutIn(root);
  const notice = element("div", "wsw-problem wsw-notice", root);
  let lines, key;

  function point(to) {
    const [shown, { labels }] = [model.get("shown"), model.get("overview").keys];
    key = clamp(to, 0, labels.length - 1);
    lines.forEach((line, index) => line.classList.toggle("wsw-picked", index === key));
    const sum = workedOut(shown, key, shown.q.byteLength / 4);
    readout.replaceChildren(token(shown.label), " → ", token(labels[key]), sum);
  }

  function update() {
    const [overview, shown] = [model.get("overview"), model.get("shown")];
    menus();
    queries(overview.queries.labels.map((label, index) => `${index}: ${label}`), shown.query);
    stage.replaceChildren();
    lines = steps(stage, overview.keys.labels, shown, point);
    notice.textContent = shown.notice;
    point(shown.weight.indexOf(Math.max(...shown.weight)));
    root.dataset.shown = `${overview.part}/${shown.layer}/${shown.head}/${shown.query}`;
  }

  onArrows(stage, (down, right) => {
    const last = model.get("overview").queries.labels.length - 1;
    if (right) return ask(model, { query: clamp(model.get("shown").query + right, 0, last) });
    point(key + down);
    lines[key].scrollIntoView({ block: "nearest" });
  });
  const stop = watch(model, ["shown", "overview"], update);
  return () => [stop, stopTexts].forEach((end) => end());
}

export default { render };
