// A figure that says how good a run is, with its interval and what it rests on.

import { el } from "./dom.js";
import { percent, percentRange, rounded } from "./format.js";

export function figure(title, value, ...notes) {
  return el(".figure", el("h3", title), el("b", value), notes);
}

/** One that there is no value for yet. */
export function pending(title, value, ...notes) {
  return el(".figure.pending", el("h3", title), el("b", value), notes);
}

/** `share` of a track is filled, and more faintly the rest of what it may be. */
export function meter(share, most = share) {
  const bar = (width) => el("i", { style: { width: `${100 * width}%` } });
  return el("span.meter", bar(most), bar(share));
}

/** From review/headlines.py. */
export function measure({ name, value, interval, basis, is_share }) {
  const written = is_share ? percent : rounded;
  const range =
    interval && (is_share ? percentRange(interval) : interval.map(rounded).join(" to "));
  return figure(
    name,
    written(value),
    interval && is_share && meter(...interval),
    el("p", range ? `Probably ${range}, judged` : "Judged", ` on ${basis}.`),
  );
}
