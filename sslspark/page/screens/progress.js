// What the labels are doing: the last answer's effect, the accuracy, and whether more would help.

import { following, run } from "../session.js";
import { el, fill } from "../views/dom.js";
import { counted, number, percent } from "../views/format.js";
import { figure, measure, meter, pending } from "../views/measure.js";

const LEAST_DRAWN = 20; // random rows, below which the server states no accuracy

function effect({ predicts, labels, rows }, changed) {
  if (!predicts)
    return pending("Predictions", "None yet", el("p", `They begin once ${run.task.needs}.`));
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
  const left = LEAST_DRAWN - run.state.drawn - run.state.tested;
  if (left <= 0) return pending("Accuracy", "Being worked out", meter(1));
  const text = `It takes ${counted(left, "more random row")}. Every fifth row is one.`;
  return pending("Accuracy", "Not known yet", meter(1 - left / LEAST_DRAWN), el("p", text));
}

function outlook(stability) {
  const title = "Do more labels help?";
  if (!stability) return pending(title, "Too soon to say");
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
