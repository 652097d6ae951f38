// The map: a sample of rows, placed so that like rows are near. It works by pointer and by keyboard.

import { Camera, nearest, towards } from "./camera.js";
import { el, fill } from "./dom.js";
import { number } from "./format.js";
import { colours, paint } from "./paint.js";
import { briefRow, verdict } from "./row.js";

const REACH = 14; // pixels, within which the pointer is at a row
const DRAG = 5; // pixels, beyond which a click is a drag
const ZOOM = 1.6;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const HINT = "Point to read a row, drag to select, and Shift-drag to move.";
const KEYS =
  "Arrow keys go from row to row, Enter opens one, + and − zoom, and S selects all in view.";

/** `points` are rows with an `x` and a `y`, of `total` in all. `onSelect` gets ids. */
export function rowMap(source, points, total, onSelect) {
  const canvas = el("canvas", {
    tabindex: 0,
    role: "application",
    "aria-label": `Map of rows. ${KEYS}`,
  });
  const reading = el(".reading", { "aria-live": "polite" });
  const camera = new Camera(canvas, points);
  const look = { colour: colours(points), isLit: () => true, cursor: null, box: null };
  let [inView, press] = [[], null];

  function draw() {
    inView = camera.place(points);
    paint(canvas, inView, look);
  }

  function point(cursor) {
    look.cursor = cursor;
    const hint = el("p.note", canvas.matches(":focus-visible") ? KEYS : HINT);
    fill(reading, cursor ? [briefRow(cursor, source.layout), verdict(cursor)] : hint);
    draw();
  }

  function zoom(factor) {
    if (look.cursor) camera.centre(look.cursor);
    camera.zoom(factor);
    draw();
  }

  function showAll() {
    camera.fit([]);
    draw();
  }

  const lit = () => inView.filter(look.isLit);
  const select = (chosen) => onSelect(chosen.map((each) => each.id));
  const open = () => look.cursor && source.open(look.cursor);
  const closestTo = (left, top) =>
    nearest(lit(), (each) => Math.hypot(each.left - left, each.top - top));
  const commands = {
    Enter: open,
    s: () => select(lit()),
    "+": () => zoom(ZOOM),
    "=": () => zoom(ZOOM),
    "-": () => zoom(1 / ZOOM),
    0: showAll,
  };

  function step(direction) {
    const middle = closestTo(canvas.clientWidth / 2, canvas.clientHeight / 2);
    const next = look.cursor ? towards(points.filter(look.isLit), look.cursor, direction) : middle;
    if (next && !inView.includes(next)) camera.centre(next);
    point(next ?? look.cursor);
  }

  function onKey(event) {
    const command =
      event.key in ARROWS ? () => step(ARROWS[event.key]) : commands[event.key.replace("S", "s")];
    if (!command || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    command();
  }

  function hover({ offsetX, offsetY }) {
    const found = closestTo(offsetX, offsetY);
    const cursor =
      found && Math.hypot(found.left - offsetX, found.top - offsetY) < REACH ? found : null;
    if (cursor !== look.cursor) point(cursor);
  }

  function drag({ offsetX, offsetY, movementX, movementY, shiftKey }) {
    press.isDrag ||= Math.hypot(offsetX - press.left, offsetY - press.top) > DRAG;
    const [left, right] = [press.left, offsetX].sort((a, b) => a - b);
    const [top, bottom] = [press.top, offsetY].sort((a, b) => a - b);
    look.box = press.isDrag && !shiftKey ? { left, right, top, bottom } : null;
    if (shiftKey) camera.pan(movementX, movementY);
    draw();
  }

  function release(event) {
    const { box } = look;
    const isInside = ({ left, top }) =>
      left >= box.left && left <= box.right && top >= box.top && top <= box.bottom;
    const isClick = press && !press.isDrag;
    [press, look.box] = [null, null];
    draw();
    if (event.type === "pointercancel") return;
    if (box) select(lit().filter(isInside));
    if (isClick) open();
  }

  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    hover(event);
    press = { left: event.offsetX, top: event.offsetY };
  });
  canvas.addEventListener("pointermove", (event) => (press ? drag(event) : hover(event)));
  canvas.addEventListener("keydown", onKey);
  for (const type of ["pointerup", "pointercancel"]) canvas.addEventListener(type, release);
  for (const type of ["focus", "blur"]) canvas.addEventListener(type, () => point(look.cursor));
  new ResizeObserver(() => point(look.cursor)).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").onchange = draw;

  const size = points.length < total ? `A sample of ${number(points.length)} of` : "All";
  const caption = [
    `${size} ${number(total)} rows. Only nearness means anything.`,
    source.task.legend,
    `◆ is a given label${source.task.isExclusive ? ", and × is like no labelled class" : ""}.`,
  ];
  const tool = (text, title, onclick) =>
    el("button", { type: "button", title, "aria-label": title, onclick }, text);
  const tools = el(
    ".tools",
    tool("+", "Zoom in", commands["+"]),
    tool("−", "Zoom out", commands["-"]),
    tool("All", "Show all", showAll),
  );
  const note = el("span.note", caption.filter(Boolean).join(" "));
  const node = el("figure.map", canvas, reading, el("figcaption", note, tools));

  /** Dims all other rows, and brings these into view. */
  function light(isLit) {
    look.isLit = isLit;
    camera.fit(points.filter(isLit));
    point(null);
  }

  return { node, light };
}
