// Builds elements. A string is always set as text, so users' text never becomes markup.

/** `el("a.quiet", { href, onclick }, "text", child)`. False, null and undefined are left out. */
export function el(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes);
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (isShown(value)) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, content);
}

export function fill(node, ...content) {
  node.replaceChildren(...content.flat(Infinity).filter(isShown));
  return node;
}

function isShown(value) {
  return value !== false && value !== null && value !== undefined;
}

/** `button("Save", onclick, ".primary")` */
export function button(content, onclick, classes = "") {
  return el(`button${classes}`, { type: "button", onclick }, content);
}

/** A labelled menu of `[value, text]` pairs. */
export function menu(label, choices, onchange) {
  const options = choices.map(([value, text]) => el("option", { value }, text));
  return el("select", { "aria-label": label, autocomplete: "off", onchange }, options);
}

export function section(title, note, ...content) {
  return el("section", el("h2", title), note && el("p.note", note), content);
}

export const empty = (text) => el("p.empty", text);
export const busy = (text) => el("p.empty.busy", { role: "status" }, text);

/** Fills a node with what `load` gives, and says meanwhile what it is doing, or then what failed. */
export async function loading(node, doing, load) {
  const waiting = busy(doing);
  fill(node, waiting);
  const content = await load().catch((error) => el("p.problem", { role: "alert" }, error.message));
  if (waiting.parentNode === node) fill(node, content); // unless a later load has begun
}

/** Shows a modal dialog, which is gone once it closes. */
export function dialog(title, ...content) {
  const close = button(["Close ", el("kbd", "Esc")], () => node.close(), ".quiet");
  const node = el("dialog", { "aria-label": title }, el("header", el("h2", title), close), content);
  node.addEventListener("close", () => node.remove());
  document.body.append(node);
  node.showModal();
  return node;
}
