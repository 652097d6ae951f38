// The report's table of classes or tags. Each opens to its typical and its doubtful rows.

import { button, el, loading, section } from "../views/dom.js";
import { number, percent } from "../views/format.js";
import { pagedList } from "../views/list.js";
import { named } from "../views/row.js";

const figure = (name, text) => el("span.right", el("small", name), text);

function line(source, each, columns, explore) {
  const rows = el(".opened");
  const list = (ids) => pagedList(source, ids, "No row is predicted to have it.");
  const load = async () => [
    button("Show on the map", () => explore({ label: each.name })),
    [el("h3", "Typical"), await list(each.typical)],
    [el("h3", "Doubtful"), await list(each.doubtful)],
  ];
  const ontoggle = (event) => event.target.open && loading(rows, "", load);
  const figures = columns.map(([name, text]) => figure(name, text(each)));
  return el("details", { ontoggle }, el("summary.line", named(each.name), figures), rows);
}

export function classTable(source, { task, classes, names, is_measured }, explore) {
  const judges = is_measured ? "true labels" : "labels, each hidden in turn,";
  const hasFound = task.isExclusive || is_measured;
  const columns = [
    ["labels", (each) => number(each.labels)],
    ["of all rows", (each) => percent(each.share)],
    task.isExclusive && ["likely errors", (each) => number(each.errors)],
    hasFound && [
      "found",
      (each) =>
        each.found === null ? "too few" : `${percent(each.found)} of ${number(each.judged)}`,
    ],
  ].filter(Boolean);
  const note = [
    classes.length < names.length && `These are the ${number(classes.length)} largest. `,
    "Open one to see its rows. ",
    hasFound && `“Found” is the share of its ${judges} that the run gets right.`,
  ];
  const lines = classes.map((each) => line(source, each, columns, explore));
  const head = el(
    ".line.head",
    { "aria-hidden": "true" },
    el("span"),
    columns.map(([name]) => el("span.right", name)),
  );
  return section(task.names.title, note, el(".panel.table", head, lines));
}
