// The control in which an answer is given. There is one for each task.
//
// Each is made from `isReady(event)` and `onAnswer(answer)`, and has its `node`, its `input`,
// `onKey(event)`, and `show(row)`. A row with no prediction gets no suggestion.

import { run } from "../session.js";
import { TASKS } from "../views/tasks.js";
import { classControl } from "./classes.js";
import { tagControl } from "./tags.js";
import { valueControl } from "./values.js";

const CONTROLS = new Map([
  [TASKS.classes, classControl],
  [TASKS.tags, tagControl],
  [TASKS.values, valueControl],
]);

export function controlFor({ isReady, onAnswer }) {
  return CONTROLS.get(run.task)({ onAnswer, isReady: (event) => !event.repeat && isReady(event) });
}
