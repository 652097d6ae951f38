// Where the rows that are asked for come from.
//
// `ask()` gives a `row` and the `revision` that it is of. `answer(row, answer, seen, more)` gives the
// next ones, and what was `taken`. `blind` says why a row has no suggestion, and `end` that none is left.

import { give } from "../changes.js";
import { call } from "../session.js";

/** The server chooses each row when the one before it has spread. */
function chosen(test, blind) {
  return {
    blind,
    canSkip: true,
    end: "No row is left to ask about. Go to Finish for the table.",
    ask: () => call("ask", { test }),
    answer: (row, answer, seen, more) =>
      give([row.id], answer, seen, { ...more, test, then_ask: true }),
  };
}

export const worthLabelling = () => chosen(false, "Drawn at random, so no suggestion");
export const testSample = () => chosen(true, "A test row, so no suggestion");

/** Test rows to answer again. `onPlace` gets how many have been, and how many there are. */
export function secondLook(onPlace) {
  let rows = [];
  const from = (place) => {
    onPlace(place, rows.length);
    return { row: rows[place] ?? null };
  };
  return {
    blind: "Your first answer is hidden",
    end: "No test row needs a second look.",
    async ask() {
      const reply = await call("second_look");
      rows = reply.rows;
      return { ...reply, ...from(0) };
    },
    async answer(row, answer, seen, more) {
      const reply = await give([row.id], answer, seen, { ...more, test: true });
      return { ...reply, ...from(rows.indexOf(row) + 1) };
    },
  };
}
