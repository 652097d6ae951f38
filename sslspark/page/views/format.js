// Numbers, answers and colours, as every view writes them.

const PLAIN = new Intl.NumberFormat("en", { maximumSignificantDigits: 15 });
const ROUNDED = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const COLLATOR = new Intl.Collator("en", { numeric: true });
const GOLDEN_ANGLE = 137.508; // no two of the first few hues fall together
const LIGHTNESS = [0.62, 0.72, 0.54];
const places = new Map();

export const number = (value) => PLAIN.format(value);
export const rounded = (value) =>
  Math.abs(value) < 100 ? ROUNDED.format(value) : number(Math.round(value));
export const counted = (count, one, many = `${one}s`) =>
  `${number(count)} ${count === 1 ? one : many}`;
export const alphabetical = (names) => names.toSorted(COLLATOR.compare);
export const shortened = (text, most) =>
  text.length > most ? `${text.slice(0, most - 1)}…` : text;

/** Only all is 100%, and only none is 0%. */
export function percent(share) {
  if (share > 0 && share < 0.01) return share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
  return `${Math.min(Math.round(100 * share), share < 1 ? 99 : 100)}%`;
}

/** The upper end may round to 100%, so that it is never under the figure that it bounds. */
export const percentRange = ([low, high]) =>
  `${percent(low)} to ${high < 0.995 ? percent(high) : "100%"}`;

/** No prediction is certain, however it was rounded. */
export const chance = (share) => percent(Math.min(share, 0.99));

/** A class, a list of tags, or a value. */
export function answerText(answer) {
  if (Array.isArray(answer)) return answer.join(", ") || "no tag";
  return typeof answer === "number" ? number(answer) : answer;
}

/** A class keeps the colour that it first got. */
export function colourOf(name) {
  if (!places.has(name)) places.set(name, places.size);
  const place = places.get(name);
  return `oklch(${LIGHTNESS[place % 3]} 0.16 ${(255 + place * GOLDEN_ANGLE) % 360})`;
}
