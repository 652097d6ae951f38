// Mend: the history, the labels that look wrong, the classes that are confused, and their names.

import { giveAndTell } from "../changes.js";
import { call, run } from "../session.js";
import { source } from "../source.js";
import { button, el, empty, loading } from "../views/dom.js";
import { percent, rounded } from "../views/format.js";
import { pagedList, rowList } from "../views/list.js";
import { pairList } from "../views/pairs.js";
import { classList, rename } from "./renaming.js";

const TOO_SOON = "There are too few labels to check yet.";

async function history() {
  const { ids } = await source.search({ status: "answered", order: "recent" });
  return pagedList(source, ids, "You have not answered any row yet.");
}

async function suspects() {
  if (!run.state.predicts) return empty(TOO_SOON);
  const { rows, revision } = await call("suspects");
  const after = (row, show) => {
    if (row.suspicion === undefined) return null;
    const changed = async () => show((await source.rows([row.id]))[0]);
    const accept = () => giveAndTell([row.id], row.suggested, revision, {}, changed);
    const words = run.task.correction?.(row.suggested);
    const other = words
      ? button(["Make it ", el("b", el("bdi", words))], accept)
      : el("span.note", `The rows near it suggest ${rounded(row.suggested)}`);
    return el(".doubt", el("span.note", `${percent(row.suspicion)} likely to be wrong`), other);
  };
  return rows.length ? rowList(source, rows, { after }) : empty("No label looks wrong.");
}

async function confusions(reload) {
  if (!run.state.predicts) return empty(TOO_SOON);
  const { pairs } = await call("confusions");
  const idsOf = async ({ pair }) => (await source.search({ between: pair })).ids;
  const merge = ([old, kept]) =>
    button("They are one class: merge…", () => rename(old, kept, reload));
  return pairList(source, pairs, idsOf, merge);
}

function parts() {
  const { isExclusive, names } = run.task;
  const checking = "Hiding each label in turn, to see whether the others find it…";
  return [
    {
      name: "history",
      title: "History",
      note: "Your answers, the latest first. Open one to change it.",
      load: history,
      doing: "Listing them…",
    },
    {
      name: "wrong",
      title: "Look wrong",
      note: "The labels that the other labels disagree with, the worst first.",
      load: suspects,
      doing: checking,
    },
    isExclusive && {
      name: "confused",
      title: "Confused",
      note: "Pairs of classes that are taken for each other. Labelling the rows between them parts them.",
      load: confusions,
      doing: checking,
    },
    names && {
      name: "names",
      title: names.title,
      note: "To merge two, give one the other's name.",
      load: async (reload) => classList(reload),
    },
  ].filter(Boolean);
}

export function mendScreen(wanted) {
  const current = parts().find(({ name }) => name === wanted) ?? parts()[0];
  const { note, load, doing } = current;
  const tab = ({ name, title }) =>
    el("a", { href: `#mend/${name}`, "aria-current": name === current.name && "page" }, title);
  const content = el(".panel");
  const reload = () => loading(content, doing, () => load(reload));
  reload();
  return el(
    ".page",
    el("nav.tabs", { "aria-label": "Mend" }, parts().map(tab)),
    el("p.note", note),
    content,
  );
}
