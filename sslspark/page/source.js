// The live session, behind the interface that the views also have to a report.

import { giveAndTell, refusal, SKIP, tell } from "./changes.js";
import { controlFor } from "./controls/control.js";
import { call, run } from "./session.js";
import { button, dialog, el, empty, fill, loading } from "./views/dom.js";
import { counted, percent } from "./views/format.js";
import { rowList } from "./views/list.js";
import { verdict, wholeRow } from "./views/row.js";

export const source = {
  get task() {
    return run.task;
  },
  get layout() {
    return run.layout;
  },
  get total() {
    return run.state.rows;
  },
  kinds: { unanswered: "Not answered yet", skipped: "Skipped", test: "Test rows" },
  orders: { recent: "Last answered first" },
  names: () => run.names,
  rows: async (ids) => (await call("rows", { ids })).rows,
  points: async () => (await call("map")).rows,
  search: (query) => call("search", { query }),
  open: openRow,
};

export const exploring = (query) => `#explore/${encodeURIComponent(JSON.stringify(query))}`;

/** The labelled rows that reach this one most. */
export function reasons(id) {
  const node = el(".reasons");
  loading(node, "Tracing its labels…", async () => {
    const { rows } = await call("reasons", { id });
    const before = (row) => el("span.share", percent(row.share));
    return rows.length
      ? rowList(source, rows, { before })
      : empty("No other label reaches this row yet.");
  });
  return [el("h3", "The labels that reach it most, by way of the rows between"), node];
}

/** A control whose answer goes to these rows, and then closes its dialog. */
function answering(ids, row, seen, close, onChange) {
  const problem = el("");
  let isBusy = false;

  async function onAnswer(answer, isMeant = false) {
    if (isBusy) return;
    isBusy = true;
    try {
      const more = { test: row.row_role === "test", is_meant: isMeant };
      await giveAndTell(ids, answer, seen, more, onChange);
      close();
    } catch (error) {
      const why = refusal(error, () => onAnswer(answer, true));
      fill(problem, why);
      if (error.isOvertaken) {
        // No answer from this dialog can be taken now, so show the rows as they are.
        close();
        tell(why.textContent);
        onChange();
      }
    }
    isBusy = false;
  }

  const control = controlFor({ isReady: () => !isBusy, onAnswer });
  control.show(row);
  return { node: el("", control.node, problem), input: control.input, onAnswer };
}

let latestOpening = 0;

async function openRow({ id }, onChange) {
  const opening = ++latestOpening;
  const { row, revision } = await call("row", { id });
  if (opening !== latestOpening) return; // as after a double click
  const isTest = row.row_role === "test"; // which comes with no prediction, and gets no reasons
  const changed = async () => onChange?.((await source.rows([id]))[0]);
  const { node, input, onAnswer } = answering([id], row, revision, () => opened.close(), changed);
  const opened = dialog(
    `Row ${id}`,
    wholeRow(row, run.layout),
    el(
      ".buttons.about",
      verdict(row),
      el(
        "a.link",
        { href: exploring({ like: id }), onclick: () => opened.close() },
        "Rows like this",
      ),
      row.given !== undefined &&
        !isTest &&
        button("Take my label back", () => onAnswer(SKIP), ".link"),
    ),
    node,
    !isTest && reasons(id),
  );
  input.focus({ preventScroll: true });
}

export function labelMany(ids, seen, onChange) {
  const { node, input } = answering(ids, {}, seen, () => opened.close(), onChange);
  const note = el(
    "p.note",
    "Each gets this as a label of yours, and it spreads. One undo takes them all back.",
  );
  const opened = dialog(`Label ${counted(ids.length, "row")}`, note, node);
  input.focus();
}
