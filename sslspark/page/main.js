// The labelling page: it shows the screen that the address names, and watches the server.

import { tell } from "./changes.js";
import { exploreScreen } from "./screens/explore.js";
import { finishScreen } from "./screens/finish.js";
import { labelScreen, lookScreen, testScreen } from "./screens/label.js";
import { mendScreen } from "./screens/mend.js";
import { call, following, refreshProgress, run } from "./session.js";
import { el, fill } from "./views/dom.js";
import { counted } from "./views/format.js";
import { TASKS } from "./views/tasks.js";

const HEARTBEAT = 1500; // milliseconds
const SCREENS = {
  label: labelScreen,
  explore: exploreScreen,
  mend: mendScreen,
  finish: finishScreen,
  test: testScreen,
  look: lookScreen,
};
const PARTS_OF = { test: "finish", look: "finish" };
const main = document.querySelector("main");

function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

function showScreen() {
  if (run.isGone) return;
  const [wanted, detail = ""] = location.hash.slice(1).split("/");
  const name = Object.hasOwn(SCREENS, wanted) ? wanted : "label";
  for (const link of document.querySelectorAll(".top a")) {
    link.setAttribute(
      "aria-current",
      link.hash === `#${PARTS_OF[name] ?? name}` ? "page" : "false",
    );
  }
  closeDialogs();
  tell();
  fill(main, SCREENS[name](detail));
  scrollTo(0, 0);
}

function showGone() {
  closeDialogs();
  tell();
  const text =
    "Every answer that this page showed as taken is on disk, and it takes no more. To go on, run";
  const command = el("code", "sslspark label");
  fill(
    main,
    el(
      ".panel.gone",
      { role: "alert" },
      el("h2", "The server has stopped"),
      el("p", text, " ", command, " again, and open the address that it prints."),
    ),
  );
}

// A connection may come back, as when a laptop wakes.
async function heartbeat() {
  if (!run.isGone) return document.hidden || refreshProgress();
  const response = await fetch("/do/state", { method: "POST", body: "{}" }).catch(() => null);
  if (response?.ok) location.reload();
}

history.replaceState(null, "", `/${location.hash}`); // the cookie has the token now
run.addEventListener("gone", showGone);
addEventListener("unhandledrejection", (event) => run.isGone || tell(event.reason.message));

const { name, task, layout, revision } = await call("start");
Object.assign(run, { name, task: TASKS[task], layout, openedAt: revision });
document.title = `${name} · sslspark`;
document.querySelector("h1").textContent = name;
const kept = document.querySelector(".kept");
following(kept, () => {
  const { labels, tested } = run.state;
  fill(
    kept,
    counted(labels, "label"),
    tested > 0 && ` and ${counted(tested, "test row")}`,
    " on disk",
  );
});
addEventListener("hashchange", showScreen);
showScreen();
refreshProgress();
setInterval(heartbeat, HEARTBEAT);
