// Giving answers and taking them back. A notice says so only once the server has them on disk.

import { call, refreshProgress, run } from "./session.js";
import { button, el, fill } from "./views/dom.js";
import { answerText, counted } from "./views/format.js";

export const SKIP = "?";
const NOTICE_TIME = 8000; // milliseconds
const notice = document.querySelector(".notice");
let timer = 0;
const ownSteps = new Set(); // the revisions that this tab has made, or has been warned of

/** One that offers something stays until the next. */
export function tell(...content) {
  clearTimeout(timer);
  fill(notice, content);
  if (!notice.querySelector("button")) timer = setTimeout(() => fill(notice), NOTICE_TIME);
}

addEventListener("keydown", (event) => {
  const isUndo = event.key === "z" && (event.ctrlKey || event.metaKey) && !event.repeat;
  const isTyping = event.target.matches("input:not([type=checkbox])") && event.target.value;
  if (!isUndo || isTyping || event.defaultPrevented) return;
  event.preventDefault(); // or the browser would undo what was typed in the search box
  notice.querySelector("button")?.click();
});

/** `answer` is as the server took it, and null for a skip. */
export function outcome(ids, answer) {
  const rows = ids.length > 1 ? `${counted(ids.length, "row")} ` : "";
  if (answer === null) return rows ? `${rows}skipped` : "Skipped";
  return [rows ? `${rows}labelled ` : "Labelled ", el("b", el("bdi", answerText(answer)))];
}

async function step(action, keywords) {
  const reply = await call(action, keywords);
  ownSteps.add(reply.state.last_step);
  tell(); // an earlier notice's undo is no longer of the last step
  return reply;
}

/** `seen` is the revision at which these rows were shown. */
export const give = (ids, answer, seen, more) => step("answer", { ids, answer, seen, ...more });

/** As `give`, with a notice that offers to undo it. `onChange` follows either. */
export async function giveAndTell(ids, answer, seen, more, onChange) {
  const { taken } = await give(ids, answer, seen, more);
  offerUndo(outcome(ids, taken), onChange);
}

export async function renameAndTell(old, wanted, isMeant, onChange) {
  const [verb, to] = run.names.includes(wanted) ? ["Merged ", " into "] : ["Renamed ", " to "];
  await step("rename", { old, new: wanted, is_meant: isMeant });
  offerUndo([verb, el("b", el("bdi", old)), to, el("b", el("bdi", wanted))], onChange);
}

function offerUndo(done, onChange) {
  const offer = (text) =>
    tell(el("span", text), button(["Undo ", el("kbd", "Ctrl Z")], takeBack, ".link"));
  const takeBack = async () => {
    tell("Undoing…"); // so that it cannot be asked for twice
    try {
      await undo();
    } catch (error) {
      return run.isGone || offer(error.message);
    }
    tell("Undone");
    onChange();
  };
  offer(done);
  refreshProgress();
  onChange();
}

/** Gives the `step` and any rows' `ids`. Each step of another tab's takes a second call. */
export async function undo() {
  const { revision, last_step } = (await call("state")).state;
  if (last_step > run.openedAt && !ownSteps.has(last_step)) {
    ownSteps.add(last_step);
    throw new Error("The last change was made in another tab. Undo again to take that one back.");
  }
  return { ...(await call("undo", { seen: revision })), step: last_step };
}

/** Says why an answer was refused. `insist` gives it again, as a name that is meant. */
export function refusal(error, insist) {
  const text = error.isOvertaken
    ? "That was not taken: a row's answer has changed meanwhile, perhaps in another tab."
    : error.message;
  const anyway = error.mayBeMeant && button("Use it anyway", insist);
  return el("p.problem", { role: "alert" }, el("span", text), anyway);
}
