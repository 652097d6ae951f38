// Which classes or tags are on offer, and which key gives each.

import { alphabetical } from "../views/format.js";

const KEYS = [..."123456789"];
const MOST_MATCHES = 8;
const MOST_LISTED = 300;

const plain = (text) =>
  text
    .normalize("NFD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .replace(/[\s_\-./]+/g, " ");

/**
 * With nothing typed. A few classes each keep one key, and of many the `likely` ones get the keys.
 * Where names are numbers, or all begin with one as "4 stars" does, a digit never stands for another.
 */
export function usualOffers(names, likely) {
  if (names.every((name) => /^\d$/.test(name)))
    return alphabetical(names).map((name) => ({ name, key: name }));
  const areNumbered =
    names.some((name) => /^\d+$/.test(name)) || names.every((name) => /^[-+<>]?\d/.test(name));
  const keys = areNumbered ? [] : KEYS;
  const first = names.length <= KEYS.length ? names : likely;
  const rest = alphabetical(names).filter((name) => !first.includes(name));
  return [
    ...first.map((name, place) => ({ name, key: keys[place] })),
    ...rest.slice(0, MOST_LISTED).map((name) => ({ name, isMinor: true })),
  ];
}

/** Those that have each typed word, the closest first, and then the text itself as a new name. */
export function typedOffers(names, likely, text) {
  const typed = plain(text).trim();
  const words = typed.split(" ");
  const startsWords = (name) => words.every((word) => ` ${plain(name)}`.includes(` ${word}`));
  const tests = [(name) => name === text, (name) => plain(name) === typed, startsWords, () => true];
  const rank = (name) => tests.findIndex((test) => test(name));
  const found = [...new Set([...likely, ...alphabetical(names)])]
    .filter((name) => words.every((word) => plain(name).includes(word)))
    .sort((a, b) => rank(a) - rank(b))
    .slice(0, MOST_MATCHES)
    .map((name) => ({ name }));
  return names.includes(text) ? found : [...found, { name: text, isNew: true }];
}
