// The page's one way to the server, and what it knows of the run. server/actions.py has the actions.

import { colourOf } from "./views/format.js";

/** It sends "change" when `state` or `progress` has, and "gone" when the server stops answering. */
export const run = Object.assign(new EventTarget(), {
  state: null,
  progress: null,
  names: [],
  isGone: false,
});

export class Refusal extends Error {
  constructor(status, { error, may_be_meant }) {
    super(error);
    this.isOvertaken = status === 409;
    this.mayBeMeant = may_be_meant;
  }
}

function gone() {
  if (!run.isGone) run.dispatchEvent(new Event("gone"));
  run.isGone = true;
  throw new Error("The server has stopped, so that was not taken.");
}

export async function post(path, keywords = {}) {
  if (run.isGone) gone();
  const response = await fetch(path, { method: "POST", body: JSON.stringify(keywords) }).catch(
    gone,
  );
  if (response.status === 403) gone(); // another server has its port now
  if (!response.ok) throw new Refusal(response.status, await response.json());
  return response;
}

export async function call(action, keywords) {
  const reply = await (await post(`/do/${action}`, keywords)).json().catch(gone);
  const { state, progress } = reply;
  if (state && state.revision >= (run.state?.revision ?? 0)) {
    Object.assign(run, { state, names: inKeptOrder(Object.keys(state.classes)) });
    run.progress = progress ?? run.progress;
    run.dispatchEvent(new Event("change"));
  }
  return { ...reply, revision: state?.revision };
}

// A class keeps its key and its colour when another comes, and after a reload.
function inKeptOrder(names) {
  const now = new Set(names);
  const kept = JSON.parse(sessionStorage.names ?? "[]").filter((name) => now.has(name));
  const ordered = [...new Set([...kept, ...names])];
  sessionStorage.names = JSON.stringify(ordered);
  ordered.forEach(colourOf);
  return ordered;
}

let [isAsking, isWanted] = [false, false];

/** Calls that come while one is under way are answered by one more. */
export async function refreshProgress() {
  isWanted = true;
  while (isWanted && !isAsking) {
    [isAsking, isWanted] = [true, false];
    await call("progress").catch(() => null); // the figures then stay as they were
    isAsking = false;
  }
}

/** Calls `show` now and at each change, for as long as the node is in the page. */
export function following(node, show) {
  const listener = () => (node.isConnected ? show() : run.removeEventListener("change", listener));
  run.addEventListener("change", listener);
  show();
  return node;
}
