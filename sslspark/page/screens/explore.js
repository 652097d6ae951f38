// Explore: search all the rows, and label many at once.

import { run } from "../session.js";
import { exploring, labelMany, source } from "../source.js";
import { button, el, fill } from "../views/dom.js";
import { explorer } from "../views/explorer.js";
import { counted, number } from "../views/format.js";

function queryIn(address) {
  try {
    return { ...JSON.parse(decodeURIComponent(address)) };
  } catch {
    return {};
  }
}

/** Any row may be ticked but a test row. "All" is of the unanswered, unless labels were asked for. */
function selection(query, found, refresh) {
  const [chosen, boxes, tools] = [new Set(), new Map(), el(".buttons")];
  const isOfLabels = query.status === "labeled";
  const open = new Set(isOfLabels ? found.ids : found.open);
  const all = button("", () => choose(chosen.size ? [] : open));
  const label = button("", () => labelMany([...chosen], found.revision, refresh), ".primary");
  const canFind = run.state.classes[query.label] > 0;
  const more =
    canFind && el("a.button", { href: exploring({ find: query.label }) }, "Find more of it");

  function choose(ids) {
    chosen.clear();
    for (const id of ids) chosen.add(id);
    update();
  }

  function update() {
    for (const [id, box] of boxes) box.checked = chosen.has(id);
    const every = `Select all ${number(open.size)}${isOfLabels ? "" : " unanswered"}`;
    all.textContent = chosen.size ? "Select none" : every;
    all.hidden = !(chosen.size || open.size);
    label.textContent = `Label ${counted(chosen.size, "row")}…`;
    label.hidden = !chosen.size;
  }

  function before(row) {
    if (boxes.has(row.id)) {
      // It has been opened, and given an answer of its own.
      open.delete(row.id);
      chosen.delete(row.id);
      update();
    }
    const onchange = () => {
      if (!chosen.delete(row.id)) chosen.add(row.id);
      update();
    };
    const attributes = { checked: chosen.has(row.id), disabled: row.row_role === "test", onchange };
    boxes.set(
      row.id,
      el("input", { type: "checkbox", "aria-label": `Select row ${row.id}`, ...attributes }),
    );
    return boxes.get(row.id);
  }

  update();
  return { tools: fill(tools, more, all, label), beside: { before } };
}

export function exploreScreen(address) {
  const view = explorer(source, (query, found) => {
    if (view.node.isConnected) history.replaceState(null, "", exploring(query));
    return selection(query, found, view.refresh);
  });
  view.show(queryIn(address));
  return view.node;
}
