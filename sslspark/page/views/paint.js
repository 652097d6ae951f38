// Draws the map's points, and names the classes where there is room.

import { nearest } from "./camera.js";
import { colourOf, shortened } from "./format.js";
import { answerOf, isGiven, isNovel, namesOf } from "./row.js";

const NAMES_AT_ONCE = 40;
const NAME_LENGTH = 26;
const NAME_HEIGHT = 18;

const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];

/** A value is coloured by its rank among those of the map, from blue to orange. */
export function colours(points) {
  const valued = points.filter((point) => typeof answerOf(point) === "number");
  valued.sort((a, b) => answerOf(a) - answerOf(b));
  const ranks = new Map(valued.map((point, rank) => [point, rank / valued.length]));
  return (point) => {
    const [rank, [name]] = [ranks.get(point), namesOf(point)];
    if (rank !== undefined) return `oklch(${0.5 + 0.28 * rank} 0.16 ${265 + 165 * rank})`;
    return name === undefined ? "#8b909a" : colourOf(name);
  };
}

export function paint(canvas, points, { colour, isLit, cursor, box }) {
  const { clientWidth, clientHeight } = canvas;
  [canvas.width, canvas.height] = [clientWidth * devicePixelRatio, clientHeight * devicePixelRatio];
  const pen = canvas.getContext("2d");
  const { color: ink, backgroundColor: paper, fontFamily } = getComputedStyle(canvas);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.strokeStyle = ink;
  const depth = (point) => 2 * isLit(point) + isGiven(point);
  for (const point of points.toSorted((a, b) => depth(a) - depth(b))) {
    pen.globalAlpha = isLit(point) ? 0.9 : 0.13;
    pen.fillStyle = colour(point);
    mark(pen, point);
  }
  pen.globalAlpha = 1;
  pen.font = `12px ${fontFamily}`;
  writeNames(pen, points.filter(isLit), clientWidth, ink, paper);
  pen.lineWidth = 2;
  if (cursor) pen.strokeRect(cursor.left - 7, cursor.top - 7, 14, 14);
  if (box) pen.strokeRect(box.left, box.top, box.right - box.left, box.bottom - box.top);
}

function mark(pen, point) {
  pen.save();
  pen.translate(point.left, point.top);
  pen.rotate(Math.PI / 4);
  pen.beginPath();
  if (isGiven(point)) {
    pen.rect(-4, -4, 8, 8);
  } else if (isNovel(point)) {
    pen.rect(-4, -0.75, 8, 1.5);
    pen.rect(-0.75, -4, 1.5, 8);
  } else {
    pen.arc(0, 0, 2.75, 0, 2 * Math.PI);
  }
  pen.fill();
  if (isGiven(point)) pen.stroke();
  pen.restore();
}

// Each class is named at the row nearest to its median, the largest first. Zooming makes room.
function writeNames(pen, points, room, ink, paper) {
  const byName = new Map();
  for (const point of points) {
    for (const name of namesOf(point))
      (byName.get(name) ?? byName.set(name, []).get(name)).push(point);
  }
  const placed = [];
  for (const [name, own] of [...byName].sort((a, b) => b[1].length - a[1].length)) {
    const [left, top] = [
      median(own.map((point) => point.left)),
      median(own.map((point) => point.top)),
    ];
    const middle = nearest(own, (point) => Math.hypot(point.left - left, point.top - top));
    const text = shortened(name, NAME_LENGTH);
    const width = pen.measureText(text).width + 10;
    const x = Math.min(Math.max(middle.left - width / 2, 2), room - width - 2);
    const y = Math.max(middle.top - NAME_HEIGHT - 7, 2);
    const overlaps = (other) =>
      x < other.x + other.width + 8 &&
      other.x < x + width + 8 &&
      Math.abs(other.y - y) < 1.8 * NAME_HEIGHT;
    if (placed.length >= NAMES_AT_ONCE || placed.some(overlaps)) continue;
    placed.push({ x, y, width });
    [pen.globalAlpha, pen.fillStyle] = [0.82, paper];
    pen.fillRect(x, y, width, NAME_HEIGHT);
    [pen.globalAlpha, pen.fillStyle] = [1, ink];
    pen.fillText(text, x + 5, y + 13);
  }
}
