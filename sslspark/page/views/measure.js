// A figure that says how good a run is, with its interval and what it rests on.

import { el } from "./dom.js";
import { percent, rounded } from "./format.js";

export function figure(title, value, ...notes) {
  return el(".figure", el("h3", title), el("b", value), notes);
}

/** `share` of a track is filled, from `from` on. */
export function meter(share, from = 0) {
  return el(
    "span.meter",
    el("i", { style: { left: `${100 * from}%`, width: `${100 * (share - from)}%` } }),
  );
}

/** From review/headlines.py. */
export function measure({ name, value, interval, basis, is_share }) {
  const written = is_share ? percent : rounded;
  const range = interval ? `Probably ${interval.map(written).join(" to ")}, judged` : "Judged";
  return figure(
    name,
    written(value),
    interval && is_share && meter(interval[1], interval[0]),
    el("p", `${range} on ${basis}.`),
  );
}
