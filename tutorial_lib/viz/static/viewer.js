// The attention explorer: every head as a thumbnail, and one of them in full.

const VIEWS = ["heat map", "arcs"];

// The label and the positions of each token, or of each word, that is in the group.
function runs({ labels, groups, words }, merged, group) {
  let start = 0;
  return (merged && words.length ? words : labels.map((label) => [label, 1]))
    .map(([label, size]) => ({ label, start, end: (start += size) }))
    .filter((run) => !groups.includes(group) || groups[run.start] === group);
}

// A word gets the sum of what its subwords get, and gives the mean of what they give.
function regrouped(weights, width, rows, columns) {
  const values = new Float32Array(rows.length * columns.length);
  rows.forEach((row, r) =>
    columns.forEach((column, c) => {
      let sum = HIDDEN;
      for (let query = row.start; query < row.end; query++) {
        for (let key = column.start; key < column.end; key++) {
          const weight = weights[query * width + key];
          if (weight !== HIDDEN) sum = Math.max(sum, 0) + weight;
        }
      }
      values[r * columns.length + c] = sum === HIDDEN ? sum : sum / (row.end - row.start);
    }),
  );
  const most = values.reduce((a, b) => Math.max(a, b), 0);
  return {
    queries: rows.map((run) => run.label),
    keys: columns.map((run) => run.label),
    at: (query, key) => values[query * columns.length + key],
    top: most > 0.3 || most === 0 ? 1 : most, // or a long, even head would look blank
    anyHidden: values.includes(HIDDEN),
  };
}

function viewMenus(model, parent) {
  const views = chooser(parent, "as", "view", (index) => ask(model, { view: VIEWS[index] }));
  const sides = [["queries", "query_group"], ["keys", "key_group"]].map(([side, trait]) => {
    const names = () => [...new Set(["", ...model.get("overview")[side].groups])];
    const pick = (index) => ask(model, { [trait]: names()[index] });
    const fill = chooser(parent, side, trait, pick, { optional: true });
    return () => fill(names().map((n) => n || "all"), Math.max(0, names().indexOf(model.get(trait))));
  });
  const label = element("label", "", parent);
  const box = Object.assign(element("input", "wsw-merged", label), { type: "checkbox" });
  label.append(" whole words");
  box.addEventListener("change", () => ask(model, { merged: box.checked }));
  return () => {
    const { queries, keys } = model.get("overview");
    views(VIEWS, VIEWS.indexOf(model.get("view")));
    sides.forEach((fill) => fill());
    box.checked = model.get("merged");
    label.hidden = ![...queries.words, ...keys.words].some(([, size]) => size > 1);
  };
}

// Python writes the file, so a page without it has no such buttons.
function saveButtons(model, parent) {
  if (!model.send) return;
  for (const [text, suffix] of [["save picture", ".png"], ["save page", ".html"]]) {
    element("button", "wsw-reset", parent, text).addEventListener("click", () => {
      model.send(suffix);
      ask(model, {});
    });
  }
  const note = element("span", "wsw-title wsw-saved", parent);
  watch(model, ["saved"], () => (note.textContent = model.get("saved")));
}

function render({ model, el }) {
  const root = panel(model, el, "wsw-viewer");
  const stopTexts = textBoxes(model, root);
  const controls = element("div", "wsw-controls", root);
  const menus = [headMenus(model, controls), viewMenus(model, controls)];
  const body = element("div", "wsw-body", root);
  const small = element("div", "wsw-thumbnails", body);
  const main = element("div", "wsw-main", body);
  const stage = Object.assign(element("div", "wsw-stage", main), { tabIndex: 0 });
  describe(stage, "application", "One head. Up and down choose a query, left and right a key.");
  const readout = readoutIn(main);
  const strip = element("div", "wsw-strip", main);
  saveButtons(model, element("div", "wsw-controls", root));
  let overview, grid, head, mark, spelled;
  let [query, key] = [model.get("query") ?? 0, 0];

  // A null stands for the other side's strongest link.
  function point(toQuery, toKey) {
    const best = (length, of) => range(length).reduce((a, b) => (of(b) > of(a) ? b : a));
    if (toKey !== null) key = clamp(toKey, 0, head.keys.length - 1);
    if (toQuery !== null) query = clamp(toQuery, 0, head.queries.length - 1);
    else query = best(head.queries.length, (q) => head.at(q, key));
    if (toKey === null) key = best(head.keys.length, (k) => head.at(query, k));
    mark(query, key, toQuery === null);
    [...strip.children].forEach((word, k) => {
      word.classList.toggle("wsw-hidden", head.at(query, k) === HIDDEN);
      word.style.setProperty("--weight", Math.max(0, head.at(query, k)) / head.top);
    });
    const weight = head.at(query, key);
    const amount = weight === HIDDEN ? "hidden by the mask" : weight.toFixed(3);
    readout.replaceChildren(token(head.queries[query]), " → ", token(head.keys[key]), `: ${amount}`);
  }

  function update() {
    const shown = model.get("shown");
    if (overview !== model.get("overview")) {
      overview = model.get("overview");
      grid = thumbnails(small, overview, (layer, head) => ask(model, { layer, head }));
    }
    menus.forEach((refresh) => refresh());
    const chosen = grid[shown.layer][shown.head];
    grid.flat().forEach((button) => button.setAttribute("aria-pressed", button === chosen));
    const rows = runs(overview.queries, model.get("merged"), model.get("query_group") || null);
    const columns = runs(overview.keys, model.get("merged"), model.get("key_group") || null);
    head = regrouped(weightsIn(shown.weights), overview.keys.labels.length, rows, columns);
    stage.replaceChildren();
    mark = (model.get("view") === "arcs" ? arcs : heatMap)(stage, head, point);
    legend(stage, head.top, head.anyHidden);
    if (spelled !== (spelled = JSON.stringify(head.keys))) {
      strip.replaceChildren(...head.keys.map((label) => token(label, null, "wsw-token")));
    }
    point(query, null);
    root.dataset.shown = `${overview.part}/${shown.layer}/${shown.head}`;
  }

  onArrows(stage, (down, right) => {
    point(query + down, down ? null : key + right);
    stage.querySelector(".wsw-side-query .wsw-picked")?.scrollIntoView({ block: "nearest" });
  });
  const traits = ["shown", "overview", "view", "merged", "query_group", "key_group"];
  const stop = watch(model, traits, update);
  return () => [stop, stopTexts].forEach((end) => end());
}

export default { render };
