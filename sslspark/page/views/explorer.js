// Search and filters, with the rows that match as a list and on the map.

import { button, el, fill, loading, menu } from "./dom.js";
import { alphabetical, counted, number } from "./format.js";
import { pagedList } from "./list.js";
import { rowMap } from "./map.js";
import { namesOf } from "./row.js";

const TYPING_PAUSE = 200; // milliseconds
const LEVELS = {
  "0,0.5": "Under 50% sure",
  "0.5,0.9": "50% to 90% sure",
  "0.9,1": "Over 90% sure",
};
const KINDS = { labeled: "Given labels", predicted: "Predictions", unreached: "No prediction" };
const ORDERS = { unsure: "Least sure first", sure: "Surest first" };

function menusOf(source) {
  const { names, isExclusive } = source.task;
  const kinds = {
    ...KINDS,
    ...(isExclusive && { novel: "Like no labelled class" }),
    ...source.kinds,
  };
  const menus = {
    label: names && [`Any ${names.one}`, alphabetical(source.names()).map((name) => [name, name])],
    status: ["Any row", Object.entries(kinds)],
    confidence: names && ["Any confidence", Object.entries(LEVELS)],
    order: ["Usual order", Object.entries({ ...ORDERS, ...source.orders })],
  };
  return Object.entries(menus).filter(([, choices]) => choices);
}

/** What narrows a search, but has no menu. */
function scopeOf(query) {
  if (query.among) return `${counted(query.among.length, "row")} from the map`;
  if (query.like !== undefined) return `Rows like row ${query.like}`;
  return query.find === undefined ? null : `Unlabelled rows likeliest to be ${query.find}`;
}

/**
 * Beside what a list needs, a `source` has `task`, `total`, `names()`, `points()` and `search(query)`,
 * whose query has the keywords of `Session.search`. `onFound` may give `tools` to go above the list.
 */
export function explorer(source, onFound) {
  const [scope, results, mapped] = [el(".scope"), el(".results"), el(".panel.mapped")];
  let [query, found, map, timer] = [{}, null, null, 0];

  const oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(onChange, TYPING_PAUSE);
  };
  const fields = {
    text: el("input", { type: "search", placeholder: "Search", "aria-label": "Search", oninput }),
  };
  for (const [name, [any, choices]] of menusOf(source))
    fields[name] = menu(any, [["", any], ...choices], onChange);

  function onChange() {
    const values = Object.entries(fields).map(([name, field]) => [name, field.value || undefined]);
    const changed = { ...query, ...Object.fromEntries(values) };
    show({ ...changed, confidence: changed.confidence?.split(",").map(Number) });
  }

  function light() {
    if (!(map && found)) return;
    const ids = new Set(found.ids);
    const hasClass = (row) => query.label === undefined || namesOf(row).includes(query.label);
    map.light(found.total > ids.size ? hasClass : (row) => ids.has(row.id));
  }

  function show(wanted) {
    query = wanted;
    for (const [name, field] of Object.entries(fields)) field.value = String(query[name] ?? "");
    const clear = () => show({ ...query, among: undefined, like: undefined, find: undefined });
    fill(scope, scopeOf(query) && el("p.chip", scopeOf(query), button("Clear", clear, ".quiet")));
    return loading(results, "Searching…", async () => {
      const answer = await source.search(wanted);
      if (wanted !== query) return null;
      found = answer;
      light();
      const { tools, beside } = onFound?.(query, found) ?? {};
      const limit =
        found.total > found.ids.length
          ? `, of which the first ${number(found.ids.length)} are listed`
          : "";
      const list = await pagedList(
        source,
        found.ids,
        "No row matches. Try fewer words or filters.",
        beside,
      );
      return [
        el(".count", el("p", { role: "status" }, counted(found.total, "row"), limit), tools),
        list,
      ];
    });
  }

  function drawMap() {
    return loading(mapped, "Drawing the map…", async () => {
      map = rowMap(source, await source.points(), source.total, (among) =>
        show({ ...query, among }),
      );
      light();
      return map.node;
    });
  }

  drawMap();
  const filters = el(".filters", { role: "search" }, Object.values(fields));
  const refresh = () => Promise.all([show(query), drawMap()]);
  return {
    node: el(".explorer", filters, mapped, el(".panel.listed", scope, results)),
    show,
    refresh,
  };
}
