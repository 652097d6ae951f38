// The rows that a report holds, behind the interface that the views have to a live session.

import { dialog, el } from "../views/dom.js";
import { isNovel, namesOf, verdict, wholeRow } from "../views/row.js";

const doubt = (row) => (row.confidence === undefined ? row.high - row.low : 1 - row.confidence);

// As in live/search.py.
function pattern(word) {
  const start = /^\p{Cased}/u.test(word) ? "(?<!\\p{L})" : "";
  return new RegExp(start + word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "iu");
}

function matcher({ text = "", label, status, confidence, among }) {
  const words = text.split(/\s+/).map(pattern);
  const chosen = among && new Set(among);
  const hasWords = (row) => words.every((word) => row.cells.some((cell) => word.test(cell ?? "")));
  const isInRange = (row) => row.confidence >= confidence[0] && row.confidence <= confidence[1];
  return (row) =>
    (!text || row.id === text.trim() || hasWords(row)) &&
    (label === undefined || namesOf(row).includes(label)) &&
    (!status || (status === "novel" ? isNovel(row) : row.status === status)) &&
    (!confidence || (row.status === "predicted" && isInRange(row))) &&
    (!chosen || chosen.has(row.id));
}

function inOrder(rows, order) {
  const sign = order === "sure" ? 1 : -1;
  const key = (row) => (row.status === "predicted" ? sign * doubt(row) : Number.MAX_VALUE);
  return order ? rows.sort((a, b) => key(a) - key(b)) : rows;
}

export function sourceOf({ task, layout, cards, names, rows: total, map }) {
  const byId = new Map(cards.map((row) => [row.id, row]));
  return {
    task,
    layout,
    total,
    names: () => names,
    rows: async (ids) => ids.map((id) => byId.get(id)),
    points: async () =>
      map.ids.map((id, i) => ({ ...byId.get(id), x: map.places[i][0], y: map.places[i][1] })),
    open: (row) => dialog(`Row ${row.id}`, wholeRow(row, layout), el("p", verdict(row))),
    async search(query) {
      const ids = inOrder(cards.filter(matcher(query)), query.order).map((row) => row.id);
      return { ids, total: ids.length };
    },
  };
}
