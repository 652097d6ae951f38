// The screens on which rows are answered: those most worth labelling, or a test sample.

import { following, run } from "../session.js";
import { el, fill } from "../views/dom.js";
import { number } from "../views/format.js";
import { figure, meter } from "../views/measure.js";
import { asker } from "./asker.js";
import { progressPanel } from "./progress.js";

export const TEST_ROWS = 300;

export const labelScreen = () => el(".labelling", asker({ test: false }), progressPanel());

export function testScreen() {
  const tally = el("");
  following(tally, () => {
    const { tested } = run.state;
    const value = tested < TEST_ROWS ? `${number(tested)} of ${TEST_ROWS}` : number(tested);
    fill(tally, figure("Test rows answered", value, meter(Math.min(tested / TEST_ROWS, 1))));
  });
  const text =
    "These rows are drawn at random, and your answers do not spread. A row that you skip counts as a mistake.";
  const aside = el(
    "aside.progress",
    tally,
    el("p.note", text),
    el("p", el("a.button", { href: "#finish" }, "Back to Finish")),
  );
  return el(".labelling", asker({ test: true }), aside);
}
