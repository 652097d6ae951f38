// How many predictions reach each level of confidence, and how many of those are right.

import { el, section } from "../views/dom.js";
import { number, percent, percentRange } from "../views/format.js";

function basis({ random_rows, hidden_labels }) {
  if (random_rows) return `It is fitted to ${number(random_rows)} random rows.`;
  if (!hidden_labels)
    return "With so few labels it only ranks the predictions, and is no chance of being right.";
  return `It is fitted to ${number(hidden_labels)} hidden labels, and is the chance of being right only if those are like the other rows.`;
}

function histogram(bars) {
  const bar = (rows, place) => {
    const title = `${number(rows)} rows from ${percent(place / bars.length)}`;
    return el("i", { title, style: { height: `${(100 * rows) / Math.max(...bars, 1)}%` } });
  };
  const chart = el(
    ".bars",
    { role: "img", "aria-label": "Predictions by confidence" },
    bars.map(bar),
  );
  return el("", chart, el(".axis", el("span", "0%"), el("span", "confidence"), el("span", "100%")));
}

function right(sample) {
  if (!sample?.rows) return "not measured";
  const range = percentRange(sample.accuracy_interval);
  return [percent(sample.accuracy), el("small", ` (${range}, on ${number(sample.rows)})`)];
}

export function confidenceLevels({ confidence, predicted }) {
  const line = (level) => {
    const rows = [number(level.rows), el("small", ` (${percent(level.rows / (predicted || 1))})`)];
    return el(
      "tr",
      el("td", `${percent(level.confidence)} or more`),
      el("td", rows),
      el("td", right(level.sample)),
    );
  };
  const head = el("tr", el("th", "Confidence"), el("th", "Predictions"), el("th", "Right"));
  const table = el("table", el("thead", head), el("tbody", confidence.levels.map(line)));
  return section(
    "Confidence",
    basis(confidence),
    el(".panel.levels", table, histogram(confidence.bars)),
  );
}
