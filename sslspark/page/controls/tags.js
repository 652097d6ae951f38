// Any number of tags for a row: keys and typing tick them, and Enter gives those that are ticked.

import { run } from "../session.js";
import { button, el, fill } from "../views/dom.js";
import { answerText, chance } from "../views/format.js";
import { isRated, namesOf } from "../views/row.js";
import { picker } from "./picker.js";

export function tagControl({ isReady, onAnswer }) {
  let [chances, ticked, offered] = [new Map(), new Set(), new Set()];
  const give = (event) => isReady(event) && onAnswer([...ticked]);
  const done = button("", give, ".primary.done");
  const { input, list, onKey, clear } = picker({
    noun: "tag",
    choices: () => ({ names: [...new Set([...run.names, ...offered])], likely: [...offered] }),
    aside: (name) => chances.has(name) && chance(chances.get(name)),
    isTicked: (name) => ticked.has(name),
    isReady,
    onPick: toggle,
    onEnter: give,
  });

  function toggle(name) {
    offered.add(name);
    if (!ticked.delete(name)) ticked.add(name);
    update();
  }

  function update() {
    clear();
    fill(done, el("span", "Give it ", el("b", answerText([...ticked]))), el("kbd", "Enter"));
  }

  function show(row) {
    const scores = new Map((row.scores ?? []).map((each) => [each.label, each.score]));
    chances = isRated(row) ? scores : new Map();
    ticked = new Set(namesOf(row));
    offered = new Set([...ticked, ...scores.keys()]);
    update();
  }

  return { node: el(".control.tags", input, done, list), input, onKey, show };
}
