// A list of rows, which fetches them a page at a time. Each opens in full.

import { button, el, empty, fill } from "./dom.js";
import { number } from "./format.js";
import { briefRow, verdict } from "./row.js";

const PAGE = 50;

/**
 * A `source` is a live session or a report. It has `layout`, `rows(ids)` and `open(row, onChange)`.
 * `before` and `after` give what stands beside a row.
 */
export function rowList(source, rows, beside = {}) {
  return el(
    "ul.rows",
    rows.map((row) => item(source, row, beside)),
  );
}

function item(source, row, beside) {
  const node = el("li", { "data-id": row.id });
  const show = (now) => {
    const hadFocus = node.contains(document.activeElement);
    const open = button(
      [briefRow(now, source.layout), verdict(now)],
      () => source.open(now, show),
      ".open",
    );
    fill(node, beside.before?.(now), open, beside.after?.(now, show));
    if (hadFocus) open.focus();
  };
  show(row);
  return node;
}

export async function pagedList(source, ids, whenEmpty, beside = {}, page = PAGE) {
  if (!ids.length) return empty(whenEmpty);
  const list = el("ul.rows");
  const more = button("", extend, ".more");

  async function extend() {
    more.disabled = true;
    const first = list.children.length;
    const rows = await source.rows(ids.slice(first, first + page)).finally(() => {
      more.disabled = false;
    });
    list.append(...rows.map((row) => item(source, row, beside)));
    if (first) list.children[first].querySelector(".open").focus();
    more.textContent = `Show more (${number(ids.length - list.children.length)} left)`;
    more.hidden = list.children.length >= ids.length;
  }

  await extend();
  return el("", list, more);
}
