// What the labels are doing: the last answer's effect, the accuracy, and whether more would help.

import { following, run } from "../session.js";
import { el, fill } from "../views/dom.js";
import { counted, number, percent } from "../views/format.js";
import { figure, measure, meter } from "../views/measure.js";

const LEAST_DRAWN = 20; // random rows, below which the server states no accuracy
const NEEDED = {
  classes: "two classes have a label",
  tags: "a few rows have tags",
  values: "a few rows have a value",
};

function effect({ predicts, labels, rows }, changed) {
  if (!predicts)
    return figure("Predictions", "None yet", el("p", `They begin once ${NEEDED[run.task]}.`));
  if (!changed)
    return figure(
      "Rows with no label",
      number(rows - labels),
      el("p", "Each answer spreads to the rows near it."),
    );
  const count = counted(changed.rows, "row");
  const value = changed.is_exact ? count : changed.rows ? `About ${count}` : "Few rows";
  return figure(
    "The last step changed",
    value,
    el("p", `of ${number(rows - labels)} that have no label.`),
  );
}

export function accuracy() {
  const measures = run.progress?.measures ?? [];
  if (measures.length) return measures.map(measure);
  const drawn = Math.min(run.state.drawn + run.state.tested, LEAST_DRAWN);
  const text = `It takes ${LEAST_DRAWN} rows drawn at random, and you have answered ${drawn}. Every fifth row is one.`;
  return figure("Accuracy", "Not known yet", meter(drawn / LEAST_DRAWN), el("p", text));
}

function outlook(stability) {
  const title = "Do more labels help?";
  if (!stability) return figure(title, "Too soon to say");
  const { labels_before, labels, changed, is_settled } = stability;
  const text = `Going from ${number(labels_before)} to ${number(labels)} labels changed ${percent(changed)} of the predictions.`;
  const finish = is_settled && el("a", { href: "#finish" }, "Go on to finish");
  return figure(
    title,
    is_settled ? "Hardly any more" : "Yes, they may",
    el("p", text, " ", finish),
  );
}

export function progressPanel() {
  const node = el("aside.progress", { "aria-label": "Progress" });
  let shown = "";
  return following(node, () => {
    const now = JSON.stringify([run.state, run.progress]);
    if (now !== shown)
      fill(
        node,
        effect(run.state, run.progress?.changed),
        accuracy(),
        outlook(run.progress?.stability),
      );
    shown = now;
  });
}
