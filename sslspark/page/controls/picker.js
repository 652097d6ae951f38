// A box to type in over a list of names, as classes and tags both use it.

import { button, el, fill } from "../views/dom.js";
import { named } from "../views/row.js";
import { typedOffers, usualOffers } from "./offers.js";

const MOST_BESIDE = 20; // names beside the likely ones. More would be noise, and slow to draw
let pickers = 0;

/**
 * `choices()` gives the `names`, the `likely` ones, and any one that Enter is to give, as `usual`.
 * `aside(name)` gives what stands beside a name, and `isTicked(name)` makes it one of several.
 * Enter on no name calls `onEnter`.
 */
export function picker({ noun, choices, aside, isTicked, isReady, onPick, onEnter }) {
  const id = `picker-${pickers++}`;
  const list = el(".offers", {
    id,
    role: "listbox",
    "aria-label": `Each ${noun}`,
    "aria-multiselectable": isTicked && "true",
  });
  const attributes = {
    role: "combobox",
    "aria-controls": id,
    "aria-expanded": "true",
    autocomplete: "off",
    spellcheck: "false",
  };
  const input = el("input", {
    ...attributes,
    "aria-label": `Find or make a ${noun}`,
    oninput: update,
    onkeydown: onKey,
  });
  const unfold = button("", toggleFolding, ".link.unfold");
  let [offers, active, isFolded] = [[], -1, true];

  function toggleFolding() {
    isFolded = !isFolded;
    update();
    input.focus();
  }

  function update() {
    const [{ names, likely, usual }, text] = [choices(), input.value.trim()];
    offers = text ? typedOffers(names, likely, text) : usualOffers(names, likely);
    const main = offers.filter((offer) => !offer.isMinor);
    const others = offers.length - main.length;
    unfold.hidden = !main.length || others <= MOST_BESIDE;
    unfold.textContent = isFolded ? `Show ${others} more` : "Show only the likeliest";
    if (isFolded && !unfold.hidden) offers = main;
    const start = offers[0]?.key ? "Press a key, or type" : "Type";
    input.placeholder = names.length
      ? `${start} to find or make a ${noun}`
      : `Type a name for its ${noun}`;
    activate(text ? 0 : offers.findIndex((offer) => offer.name === usual));
  }

  function activate(place) {
    active = place;
    fill(list, offers.map(option));
    list.classList.toggle(
      "compact",
      !input.value.trim() && offers.every((offer) => offer.name.length < 3),
    );
    list.classList.toggle(
      "even",
      offers.every((offer) => offer.isMinor),
    );
    input.setAttribute("aria-activedescendant", active < 0 ? "" : `${id}-${active}`);
  }

  function option(offer, place) {
    const isActive = place === active;
    return el(
      `.offer${offer.isMinor ? ".minor" : ""}${isActive ? ".active" : ""}`,
      {
        id: `${id}-${place}`,
        role: "option",
        "aria-selected": String(isTicked ? isTicked(offer.name) : isActive),
        onmousedown: (event) => event.preventDefault(), // so that the box keeps the keys
        // A double click's second half would land on whatever its first has put there.
        onclick: (event) => event.detail < 2 && pick(offer, event),
      },
      offer.key && offer.key !== offer.name && el("kbd", offer.key),
      offer.isNew
        ? el("span.name", el("small", `New ${noun}`), el("bdi", offer.name))
        : named(offer.name),
      !offer.isMinor && el("small.aside", aside(offer.name)),
      isActive ? el("kbd.enter", "Enter") : offer.isNew && el("kbd.enter", "Shift Enter"),
    );
  }

  function pick(offer, event) {
    if (isReady(event)) onPick(offer.name);
  }

  function move(by) {
    const places = offers.length + 1; // one is for none
    activate(((active + 1 + by + places) % places) - 1);
    list.children[active]?.scrollIntoView({ block: "nearest" });
  }

  function commandFor(event) {
    if (event.key === "ArrowDown" || event.key === "ArrowUp")
      return () => move(event.key === "ArrowUp" ? -1 : 1);
    if (event.key === "Escape" && input.value) return clear;
    if (event.key === "Enter") {
      const offer = (event.shiftKey && offers.find((each) => each.isNew)) || offers[active];
      return () => (offer ? pick(offer, event) : onEnter?.(event));
    }
    const keyed = !input.value && offers.find((offer) => offer.key === event.key);
    return keyed && (() => pick(keyed, event));
  }

  function onKey(event) {
    const command =
      !(event.isComposing || event.ctrlKey || event.metaKey || event.altKey) && commandFor(event);
    if (!command) return;
    event.preventDefault();
    command();
  }

  function clear() {
    input.value = "";
    update();
  }

  return { input, list: [list, unfold], onKey, clear };
}
