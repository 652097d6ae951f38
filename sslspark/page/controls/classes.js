// One class for a row: its key, or Enter for the likeliest, or a few letters and Enter.

import { run } from "../session.js";
import { el } from "../views/dom.js";
import { chance } from "../views/format.js";
import { isRated } from "../views/row.js";
import { picker } from "./picker.js";

export function classControl({ isReady, onAnswer }) {
  let row = {};
  const likely = () =>
    (row.scores ?? []).filter((each) => each.score > 0).map((each) => each.label);
  const isPredicted = (name) => row.status === "predicted" && name === row.prediction;
  const { input, list, onKey, clear } = picker({
    noun: "class",
    choices: () => ({ names: run.names, likely: likely(), usual: row.given ?? row.prediction }),
    aside: (name) => isPredicted(name) && isRated(row) && `${chance(row.confidence)} sure`,
    isReady,
    onPick: (name) => onAnswer(name),
  });

  function show(shown) {
    row = shown;
    clear();
  }

  return { node: el(".control", input, list), input, onKey, show };
}
