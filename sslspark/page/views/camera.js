// Which part of the map is in view, and where its points fall on the screen.

const MARGIN = 28; // pixels
const LEAST_SPAN = 0.35; // of the whole map, that a fitted view shows

function bounds(points) {
  const [xs, ys] = [points.map((point) => point.x), points.map((point) => point.y)];
  const [left, right, top, bottom] = [
    Math.min(...xs),
    Math.max(...xs),
    Math.min(...ys),
    Math.max(...ys),
  ];
  return {
    x: (left + right) / 2,
    y: (top + bottom) / 2,
    width: right - left || 1,
    height: bottom - top || 1,
  };
}

export class Camera {
  constructor(canvas, points) {
    this.canvas = canvas;
    this.whole = bounds(points);
    this.view = { ...this.whole };
  }

  fit(points) {
    const view = points.length ? bounds(points) : { ...this.whole };
    for (const side of ["width", "height"])
      view[side] = Math.max(view[side], LEAST_SPAN * this.whole[side]);
    this.view = view;
  }

  zoom(factor) {
    this.view.width /= factor;
    this.view.height /= factor;
  }

  centre({ x, y }) {
    Object.assign(this.view, { x, y });
  }

  pan(right, down) {
    const [across, along] = this.scales;
    this.centre({ x: this.view.x - right / across, y: this.view.y - down / along });
  }

  get scales() {
    const { clientWidth, clientHeight } = this.canvas;
    return [
      (clientWidth - 2 * MARGIN) / this.view.width,
      (clientHeight - 2 * MARGIN) / this.view.height,
    ];
  }

  /** Sets each point's `left` and `top`, and gives those in view. */
  place(points) {
    const { clientWidth, clientHeight } = this.canvas;
    const [across, along] = this.scales;
    for (const point of points) {
      point.left = clientWidth / 2 + (point.x - this.view.x) * across;
      point.top = clientHeight / 2 + (point.y - this.view.y) * along;
    }
    return points.filter(
      ({ left, top }) => left >= 0 && left <= clientWidth && top >= 0 && top <= clientHeight,
    );
  }
}

export function nearest(points, distance) {
  return points.reduce(
    (best, point) => (best && distance(best) <= distance(point) ? best : point),
    null,
  );
}

/** The next point in a direction, with a bias for those straight ahead. */
export function towards(points, from, [right, down]) {
  const ahead = (point) => (point.left - from.left) * right + (point.top - from.top) * down;
  const aside = (point) =>
    Math.abs((point.left - from.left) * down - (point.top - from.top) * right);
  return nearest(
    points.filter((point) => ahead(point) > 2),
    (point) => ahead(point) + 2 * aside(point),
  );
}
