// One row at a time: it shows a row, takes its answer, and shows the next.
//
// A key counts only for the row that was on screen when it was pressed. Keys that come while an
// answer is on its way, or before the next row could have been seen, are dropped.

import { outcome, refusal, SKIP, undo } from "../changes.js";
import { controlFor } from "../controls/control.js";
import { following, refreshProgress, run } from "../session.js";
import { reasons, source } from "../source.js";
import { busy, button, dialog, el, empty, fill } from "../views/dom.js";
import { counted } from "../views/format.js";
import { briefRow, wholeRow } from "../views/row.js";

const GLANCE = 150; // milliseconds: nobody reads a row in less
const PATIENCE = 500; // milliseconds, after which a wait is shown

/** Its rows come from one of the queues in queues.js. */
export function asker(queue) {
  const [heading, card, problem] = [el(".heading"), el(".card", busy("Choosing a row…")), el("")];
  const last = el("p.last", { role: "status" });
  const answered = new Map(); // by step, rows as they were asked, to ask again after an undo
  let [row, seen, readyAt] = [null, 0, Infinity];

  const isReady = (event) => event.timeStamp >= readyAt;
  const control = controlFor({ isReady, onAnswer });
  const skip = (event) => isReady(event) && row && queue.canSkip && onAnswer(SKIP);
  const takeBack = (event) => isReady(event) && run.state.last_step && step(onUndo);
  const back = button([el("kbd", "←"), " Undo"], takeBack, ".quiet");
  const forth = button(["Skip ", el("kbd", "→")], skip, ".quiet");
  const node = el(
    ".asker",
    el(".trail", back, last, queue.canSkip && forth),
    el(".panel", heading, card, problem, control.node),
  );

  function show(shown, revision) {
    card.scrollTop = 0; // before the card changes, or this would lay it out once more
    [row, seen] = [shown, revision];
    node.dataset.row = row?.id ?? "";
    control.node.hidden = forth.disabled = !row;
    fill(heading, row && headingOf(row, queue.blind, control.input));
    fill(card, row ? wholeRow(row, run.layout) : empty(queue.end));
    control.show(row ?? {});
  }

  /** No key counts until what `work` shows has loaded, has been painted, and could be seen. */
  async function step(work) {
    readyAt = Infinity;
    node.setAttribute("aria-busy", "true");
    fill(problem);
    // A timer, since a delayed transition has the browser draw frames all the while.
    const dimming = setTimeout(() => card.classList.add("slow"), PATIENCE);
    await work().catch((error) => fill(problem, refusal(error)));
    clearTimeout(dimming);
    card.classList.remove("slow");
    if (!document.querySelector("dialog")) control.input.focus({ preventScroll: true });
    await card
      .querySelector("img")
      ?.decode()
      .catch(() => null);
    await new Promise(requestAnimationFrame);
    refreshProgress();
    await new Promise((resolve) => setTimeout(resolve, GLANCE));
    readyAt = performance.now();
    node.setAttribute("aria-busy", "false");
  }

  async function ask() {
    const reply = await queue.ask();
    show(reply.row, reply.revision);
  }

  function onAnswer(answer, isMeant = false) {
    return step(async () => {
      try {
        const reply = await queue.answer(row, answer, seen, { is_meant: isMeant });
        answered.set(reply.state.last_step, row);
        const isMissed = reply.taken === null && row.is_random && run.task.isExclusive;
        const said = [outcome([row.id], reply.taken), isMissed && ", which counts as a mistake"];
        fill(last, el("span", said), briefRow(row, run.layout));
        show(reply.row, reply.revision);
      } catch (error) {
        if (error.isOvertaken) await ask();
        fill(
          problem,
          refusal(error, (event) => isReady(event) && onAnswer(answer, true)),
        );
      }
    });
  }

  async function onUndo() {
    const { step: undone, ids, revision } = await undo();
    if (answered.has(undone)) {
      fill(last, el("span", "Undone"));
      return show(answered.get(undone), revision);
    }
    // It was done elsewhere, so nothing else on this screen would say what it was.
    const [first] = await source.rows(ids.slice(0, 1));
    const said = first ? `Undone for ${counted(ids.length, "row")}` : "The renaming is undone";
    fill(last, el("span", said), first && briefRow(first, run.layout));
    await ask();
  }

  function onKey(event) {
    if (!node.isConnected) return document.removeEventListener("keydown", onKey);
    if (document.querySelector("dialog")) return;
    const isLoose = event.target === document.body; // as after selecting some of the row's text
    if (!(isLoose || event.target === control.input) || event.altKey) return;
    if (row && ["Escape", "Backspace"].includes(event.key)) fill(problem); // it is being mended
    const isChord = event.ctrlKey || event.metaKey;
    const commands = isChord ? { z: takeBack } : { ArrowLeft: takeBack, ArrowRight: skip };
    if (event.key in commands && !control.input.value) {
      event.preventDefault();
      if (!event.repeat) commands[event.key](event);
    } else if (isLoose && !isChord && row && (event.key.length === 1 || event.key === "Enter")) {
      control.input.focus();
      control.onKey(event);
    }
  }

  document.addEventListener("keydown", onKey);
  control.node.hidden = true;
  step(ask);
  return following(node, () => {
    back.disabled = !run.state.last_step;
  });
}

function headingOf(row, blind, input) {
  const explain = () => {
    input.focus(); // so that the keys come back to it
    dialog("Why this suggestion?", wholeRow(row, run.layout), reasons(row.id));
  };
  const more = row.status === "predicted" && button("Why this suggestion?", explain, ".link");
  return [el("span", `Row ${row.id}`), row.is_random ? el("span.random", blind) : more];
}
