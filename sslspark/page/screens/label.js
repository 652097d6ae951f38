// The screens on which rows are answered: those most worth labelling, a test sample, and its second look.

import { following, run } from "../session.js";
import { el, fill } from "../views/dom.js";
import { number } from "../views/format.js";
import { figure, meter } from "../views/measure.js";
import { asker } from "./asker.js";
import { progressPanel } from "./progress.js";
import { secondLook, testSample, worthLabelling } from "./queues.js";

export const TEST_ROWS = 300;

export const labelScreen = () => el(".labelling", asker(worthLabelling()), progressPanel());

function tally(title, done, wanted) {
  const value = done <= wanted ? `${number(done)} of ${number(wanted)}` : number(done);
  return figure(title, value, meter(Math.min(done / wanted, 1)));
}

function partOfFinish(queue, count, text) {
  const back = el("p", el("a.button", { href: "#finish" }, "Back to Finish"));
  return el(".labelling", asker(queue), el("aside.progress", count, el("p.note", text), back));
}

export function testScreen() {
  const count = el("");
  following(count, () => fill(count, tally("Test rows answered", run.state.tested, TEST_ROWS)));
  const text =
    "These rows are drawn at random, and your answers do not spread. A row that you skip counts as a mistake.";
  return partOfFinish(testSample(), count, text);
}

export function lookScreen() {
  const count = el("");
  const onPlace = (done, rows) => fill(count, rows > 0 && tally("Answered again", done, rows));
  const text =
    "A slip of yours counts against the run. So these are the test rows where you and the run disagree, mixed with as many where you agree. Your new answer stands.";
  return partOfFinish(secondLook(onPlace), count, text);
}
