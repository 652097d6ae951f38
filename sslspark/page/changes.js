// Giving answers and taking them back. A notice says so only once the server has them on disk.

import { call, refreshProgress, run } from "./session.js";
import { button, el, fill } from "./views/dom.js";
import { answerText, counted } from "./views/format.js";

export const SKIP = "?";
const NOTICE_TIME = 8000; // milliseconds
const notice = document.querySelector(".notice");
let timer = 0;
let ownRevision = 0; // as this tab found it, or as its last change left it
run.addEventListener(
  "change",
  () => {
    ownRevision = run.state.revision;
  },
  { once: true },
);

/** One that offers something stays until the next. */
export function tell(...content) {
  clearTimeout(timer);
  fill(notice, content);
  if (!notice.querySelector("button")) timer = setTimeout(() => fill(notice), NOTICE_TIME);
}

addEventListener("keydown", (event) => {
  const isUndo = event.key === "z" && (event.ctrlKey || event.metaKey) && !event.repeat;
  const isTyping = event.target.matches("input:not([type=checkbox])") && event.target.value;
  if (isUndo && !isTyping && !event.defaultPrevented) notice.querySelector("button")?.click();
});

/** `answer` is as the server took it, and null for a skip. */
export function outcome(ids, answer) {
  const rows = ids.length > 1 ? `${counted(ids.length, "row")} ` : "";
  if (answer === null) return rows ? `${rows}skipped` : "Skipped";
  return [rows ? `${rows}labelled ` : "Labelled ", el("b", el("bdi", answerText(answer)))];
}

/** `seen` is the revision at which these rows were shown. */
export async function give(ids, answer, seen, more = {}) {
  const reply = await call("answer", { ids, answer, seen, ...more });
  ownRevision = reply.revision;
  tell(); // an earlier notice's undo is no longer of the last step
  return reply;
}

/** As `give`, with a notice that offers to undo it. `onChange` follows either. */
export async function giveAndTell(ids, answer, seen, more, onChange) {
  const { taken } = await give(ids, answer, seen, more);
  const takeBack = async () => {
    tell(); // so that it cannot be asked for twice
    await undo();
    tell("Undone");
    onChange();
  };
  tell(el("span", outcome(ids, taken)), button(["Undo ", el("kbd", "Ctrl Z")], takeBack, ".link"));
  refreshProgress();
  onChange();
}

/** Gives the ids of the rows. If another tab has made a later change, it takes a second call. */
export async function undo() {
  try {
    const { ids, revision } = await call("undo", { seen: ownRevision });
    ownRevision = revision;
    return ids;
  } catch (error) {
    if (!error.isOvertaken) throw error;
    ownRevision = (await call("state")).revision;
    throw new Error("The last change was made in another tab. Undo again to take that one back.");
  }
}

/** Says why an answer was refused. `insist` gives it again, as a name that is meant. */
export function refusal(error, insist) {
  const text = error.isOvertaken
    ? "That was not taken: another tab has just answered it."
    : error.message;
  return el(
    "p.problem",
    { role: "alert" },
    text,
    " ",
    error.mayBeMeant && button("It is meant", insist),
  );
}
