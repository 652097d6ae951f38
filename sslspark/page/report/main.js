// The report: one file about a saved run, whose contents come from review/report.py.

import { button, el, fill, section } from "../views/dom.js";
import { explorer } from "../views/explorer.js";
import { colourOf, number } from "../views/format.js";
import { figure, measure, pending } from "../views/measure.js";
import { pairList } from "../views/pairs.js";
import { named } from "../views/row.js";
import { TASKS } from "../views/tasks.js";
import { classTable } from "./classes.js";
import { confidenceLevels } from "./confidence.js";
import { sourceOf } from "./source.js";

const NAMED = 15; // classes, in a step of advice

const run = JSON.parse(document.getElementById("contents").textContent);
run.task = TASKS[run.task];
run.names.forEach(colourOf);
const source = sourceOf(run);
const rows = explorer(source);

function explore(query) {
  rows.show(query);
  rows.node.scrollIntoView();
  rows.node.querySelector("input").focus({ preventScroll: true });
}

function figures() {
  const unknown = pending(
    "Accuracy",
    "Not known",
    el("p", "There are too few labels to judge by."),
  );
  const toSee = (title, count, status) =>
    count > 0 &&
    figure(
      title,
      number(count),
      button("See some", () => explore({ status }), ".link"),
    );
  return el(
    ".panel.figures",
    run.measures.length ? run.measures.map(measure) : unknown,
    figure("Rows", number(run.rows)),
    figure("Given labels", number(run.labels)),
    run.task.names && figure(run.task.names.title, number(run.names.length)),
    toSee("Like no labelled class", run.novel, "novel"),
    toSee("Reached by no label", run.unreached, "unreached"),
  );
}

function step({ text, names = [], command }) {
  const more = names.length > NAMED && el("span.note", `and ${number(names.length - NAMED)} more`);
  return el(
    "li",
    text,
    names.length > 0 && el(".names", names.slice(0, NAMED).map(named), more),
    command && el("code", command),
  );
}

const held =
  run.cards.length < run.rows &&
  `This page holds ${number(run.cards.length)} of the ${number(run.rows)} rows: a sample, the least sure, and each example below.`;
const judges = run.is_measured ? "true labels" : "labels that were hidden in turn";

document.title = `${run.name} · sslspark`;
fill(
  document.querySelector("main"),
  el("h1", run.name),
  figures(),
  run.advice.length > 0 && section("What to do next", null, el("ol.steps", run.advice.map(step))),
  section("Rows", held, rows.node),
  run.confidence && confidenceLevels(run),
  run.task.isExclusive &&
    section(
      "Classes that are confused",
      `Counted among the ${judges}. Open a pair to see rows that could be either.`,
      el(
        ".panel",
        pairList(source, run.pairs, (pair) => pair.ids),
      ),
    ),
  run.task.names && classTable(source, run, explore),
);
rows.show({ order: "unsure" });
