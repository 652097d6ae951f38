// Finish: a test sample, what it lets one promise, and the table.

import { call, following, post, run } from "../session.js";
import { button, el, fill, loading } from "../views/dom.js";
import { counted, number, percent } from "../views/format.js";
import { TEST_ROWS } from "./label.js";
import { accuracy } from "./progress.js";

function step(title, text, ...content) {
  return el("li.panel", el("h2", title), el("p.note", text), content);
}

function testSample() {
  const [figures, { tested }] = [el(".figures"), run.state];
  const text = `Rows drawn at random show how good the predictions are. ${TEST_ROWS} are usually enough. Do this last, since further labels change what it measures.`;
  const begin = el(
    `a.button${tested < TEST_ROWS ? ".primary" : ""}`,
    { href: "#test" },
    tested ? "Answer more" : "Begin",
  );
  const again =
    tested > 0 && run.state.predicts && el("a.button", { href: "#look" }, "Take a second look");
  following(figures, () => fill(figures, run.progress?.measures.length > 0 && accuracy()));
  return step(
    "Answer a test sample",
    text,
    figures,
    el(".buttons", begin, again, el("span.note", `${counted(tested, "test row")} so far`)),
  );
}

function promised(facts) {
  const { accuracy: share, risk, threshold, rows, share: ofAll, sample, needed, enough } = facts;
  const asked = `${number(Math.round(1e4 * share) / 100)}%`;
  if (threshold === null) {
    const worst = enough ? `it may take ${number(enough)}` : "perhaps no sample will";
    const advice = needed
      ? `A sample of about ${number(needed)} in all may do, though ${worst}.`
      : "No larger sample is likely to do. Label more rows, or ask for less.";
    return el(
      ".promise",
      el("b", `${asked} cannot be promised of any rows yet.`),
      el("p", `The sample has ${counted(sample, "row")}. ${advice}`),
    );
  }
  const { things, level } = run.task.promise;
  const which =
    ofAll < 1
      ? `They are those with a ${level} of ${threshold} or more, which is ${percent(ofAll)} of all.`
      : `That is all the ${things}.`;
  return el(
    ".promise.kept",
    el("b", `At least ${asked} of ${number(rows)} ${things} are right.`),
    el("p", `${which} The risk that this is false is at most ${percent(risk)}.`),
  );
}

function promise() {
  const input = el("input", {
    type: "number",
    min: 1,
    max: 99.9,
    step: "any",
    value: 95,
    required: true,
  });
  const result = el("");
  const onsubmit = (event) => {
    event.preventDefault();
    const load = async () =>
      promised((await call("certify", { accuracy: input.valueAsNumber / 100 })).promise);
    loading(result, "Saving the run, and testing it on the sample…", load);
  };
  const submit = el("button", { disabled: !run.state.tested }, "See what can be promised");
  const text =
    "Choose the share that must be right. Ask once the sample is complete: asking again and again as it grows raises the risk.";
  return step(
    "Promise an accuracy",
    text,
    el("form.buttons", { onsubmit }, el("label", "At least ", input, " % right"), submit),
    result,
  );
}

function download() {
  const status = el("");
  const save = (suffix) =>
    loading(status, "Saving the run, and writing the table…", async () => {
      const href = URL.createObjectURL(await (await post(`/table${suffix}`)).blob());
      el("a", { href, download: run.name + suffix }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      return el(
        "p.note",
        { role: "status" },
        `The run is saved, and ${run.name + suffix} is among your downloads.`,
      );
    });
  const text = `All ${number(run.state.rows)} rows, each with your label or its prediction. A test row keeps its prediction. The run's own folder has the same table.`;
  const buttons = el(
    ".buttons",
    button("Download CSV", () => save(".csv")),
    button("Download Parquet", () => save(".parquet")),
  );
  return step("Take the table", text, buttons, status);
}

export const finishScreen = () =>
  el("ol.page.finish", testSample(), run.task.promise && promise(), download());
