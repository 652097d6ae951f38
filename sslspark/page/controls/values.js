// A number for a row. The estimate is shown but never filled in, since a label must be known.

import { button, el, fill } from "../views/dom.js";
import { estimateOf } from "../views/row.js";

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

export function valueControl({ isReady, onAnswer }) {
  const attributes = {
    inputmode: "decimal",
    autocomplete: "off",
    placeholder: "Type its value",
    "aria-label": "Its value",
  };
  const input = el("input", { ...attributes, onkeydown: onKey });
  const [estimate, problem] = [el("p.note"), el("")];

  function give(event) {
    if (!isReady(event)) return;
    const text = input.value.trim().replace("−", "-");
    if (NUMBER.test(text) && Number.isFinite(Number(text))) return onAnswer(Number(text));
    fill(
      problem,
      el(
        "p.problem",
        { role: "alert" },
        "Type a plain number such as 1200.5, with no comma or unit.",
      ),
    );
  }

  function onKey(event) {
    if (event.key !== "Enter") return;
    event.preventDefault();
    give(event);
  }

  function show(row) {
    input.value = row.given ?? "";
    fill(problem);
    const said = row.status === "predicted" && estimateOf(row);
    fill(estimate, said && `The estimate is ${said.value}, and probably ${said.range}.`);
  }

  const done = button(["Give it ", el("kbd", "Enter")], give, ".primary");
  return { node: el(".control", el(".value", input, done), estimate, problem), input, onKey, show };
}
