// Pairs of classes that are confused. Each opens to the rows that lie between the two.

import { el, empty, loading } from "./dom.js";
import { counted } from "./format.js";
import { pagedList } from "./list.js";
import { named } from "./row.js";

const ROWS_AT_ONCE = 8;

/** `idsOf` gives a pair's rows, and `actions` any buttons that go with it. */
export function pairList(source, pairs, idsOf, actions) {
  if (!pairs.length) return empty("No two classes have been taken for each other.");
  return pairs.map((each) => {
    const rows = el("");
    const [first, second] = each.pair.map(named);
    const summary = el(
      "summary",
      el("span", first, el("small", " or "), second),
      el("small", counted(each.mistakes, "mix-up")),
    );
    const load = async () =>
      pagedList(
        source,
        await idsOf(each),
        "No unlabelled row lies between them.",
        {},
        ROWS_AT_ONCE,
      );
    const ontoggle = (event) => event.target.open && loading(rows, "Finding rows…", load);
    return el("details", { ontoggle }, summary, el(".opened", actions?.(each.pair), rows));
  });
}
