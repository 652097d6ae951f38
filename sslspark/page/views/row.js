// One row: its picture, its text and its columns, and the answer that it has.
// A row is a card from review/cards.py, and `layout` names its cells.

import { el } from "./dom.js";
import { answerText, chance, colourOf, number, rounded, shortened } from "./format.js";

const LISTED_CHARACTERS = 240;
const LISTED_COLUMNS = 8;
const WITHOUT_AN_ANSWER = {
  unreached: "no prediction yet",
  invalid: "features cannot be used",
  other: "like no labelled class",
};

export const isGiven = (row) => row.status === "labeled";
/** A live row comes with no confidence until that is a chance of being right. */
export const isRated = (row) => row.confidence !== undefined;
export const isNovel = (row) => row.novelty > 0.5;
export const answerOf = (row) => row.given ?? row.prediction;

/** The row's class, or its tags. */
export const namesOf = (row) =>
  [answerOf(row) ?? []].flat().filter((each) => typeof each === "string");

const dot = (name) => el("i.dot", { style: { background: colourOf(name) } });

/** A long name may break after an underscore. */
export function named(name) {
  const pieces = name.split(/(?<=_)/).map((piece) => [piece, el("wbr")]);
  return el("span.name", dot(name), el("bdi", pieces));
}

/** A predicted value and its range, with no more digits than that range makes worth reading. */
export function estimateOf({ prediction, low, high }) {
  const step = 10 ** (Math.floor(Math.log10(high - low)) - 1);
  const written = (value) => (step ? number(Math.round(value / step) * step + 0) : rounded(value));
  return { value: written(prediction), range: `${written(low)} to ${written(high)}` };
}

/** A given answer is solid, and a prediction is an outline that says how sure it is. */
export function verdict(row) {
  const answer = answerOf(row);
  const names = namesOf(row).map(named);
  const isTest = row.row_role === "test";
  if (isTest || isGiven(row) || row.given !== undefined) {
    return el(
      "span.verdict.given",
      names.length ? names : answerText(answer ?? "no answer"),
      el("small", isTest ? "test" : "✓ given"),
    );
  }
  if (row.row_role === "skipped") return el("span.verdict.none", "skipped");
  if (answer === undefined) return el("span.verdict.none", WITHOUT_AN_ANSWER[row.status]);
  if (typeof answer === "number") {
    const { value, range } = estimateOf(row);
    return el("span.verdict.predicted", value, el("small", range));
  }
  const notes = [isRated(row) && chance(row.confidence), isNovel(row) && "unfamiliar"].filter(
    Boolean,
  );
  const sure = notes.length > 0 && el("small", notes.join(", "));
  return el("span.verdict.predicted", names.length ? names : answerText(answer), sure);
}

function picture(row) {
  const image = el("img", { src: row.picture, alt: `The picture of row ${row.id}` });
  image.addEventListener("load", () => image.classList.toggle("tiny", image.naturalWidth < 100));
  image.addEventListener("error", () => image.replaceWith(el("span.missing", "No picture")));
  return image;
}

function parts(row, layout) {
  const cells = layout.columns.map((name, place) => [name, row.cells[place]]);
  return { texts: cells.slice(0, layout.texts), columns: cells.slice(layout.texts) };
}

/** All of it, large enough to label by. */
export function wholeRow(row, layout) {
  const { texts, columns } = parts(row, layout);
  const text = ([name, cell]) => [
    texts.length > 1 && el("h3", name),
    el("p.text", { dir: "auto" }, cell ?? ""),
  ];
  const column = ([name, cell]) => el("", el("dt", name), el("dd", cell ?? "–"));
  const isBare = !row.picture && !layout.columns.length;
  return el(
    ".row",
    row.picture && el(".picture", picture(row)),
    texts.map(text),
    columns.length > 0 && el(texts.length || row.picture ? "dl.aside" : "dl", columns.map(column)),
    layout.left_out > 0 &&
      el("p.note", `${number(layout.left_out)} more columns are in the run's table.`),
    isBare && [
      el("p.text", `Row ${row.id}`),
      el("p.note", "It has no text, columns or picture to show."),
    ],
  );
}

/** Enough of it for a list. */
export function briefRow(row, layout) {
  const { texts, columns } = parts(row, layout);
  const filled = (cells) => cells.filter(([, cell]) => cell !== null);
  const column = ([name, cell]) => el("span.column", el("small", name), " ", shortened(cell, 40));
  const prose = filled(texts).map(([, cell]) => cell);
  const content = prose.length
    ? shortened(prose.join(" · "), LISTED_CHARACTERS)
    : filled(columns).slice(0, LISTED_COLUMNS).map(column);
  return el(
    "span.brief",
    row.picture && picture(row),
    el("span", { dir: "auto" }, content.length ? content : `Row ${row.id}`),
  );
}
