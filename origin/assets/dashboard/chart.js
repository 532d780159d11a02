// A chart of the last minute, with its legend.

import { element, find, short, sum } from "./view.js";

/**
 * @typedef {{ name: string, color: string, value: number, text: string }} Reading
 * @typedef {{ atMs: number, values: Map<string, number> }} Moment
 * @typedef {{ x: number, low: number, high: number }} Point
 */

const SPAN_MS = 60_000;
/** Nothing is read while the tab is hidden. */
const LONGEST_STEP_MS = 5_000;

/** The least top of a scale that holds `value` and has a round half. @type {(value: number) => number} */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** Splits points where a value is unknown, so that the chart has a gap there. @type {(points: Point[]) => Point[][]} */
function knownRuns(points) {
  /** @type {Point[][]} */
  const runs = [[]];
  for (const point of points) {
    if (Number.isFinite(point.high)) runs[runs.length - 1].push(point);
    else runs.push([]);
  }
  return runs.filter((run) => run.length > 1);
}

/** @type {(className: string, color: string, outline: string) => SVGElement} */
function shape(className, color, outline) {
  const path = document.createElementNS("http://www.w3.org/2000/svg", "path");
  path.setAttribute("class", className);
  path.setAttribute("d", outline);
  path.style.setProperty("--series", `var(--${color})`);
  return path;
}

export class Chart {
  /** @type {Moment[]} */
  #moments = [];
  #card;
  #stacked;

  /** @param {string} selector @param {{ stacked?: boolean }} [options] */
  constructor(selector, { stacked = false } = {}) {
    this.#card = find(selector);
    this.#stacked = stacked;
    find("figure", this.#card).append(/** @type {HTMLTemplateElement} */ (find("#chart")).content.cloneNode(true));
  }

  /** Breaks every line at this moment. */
  interrupt() {
    if (this.#moments.at(-1)?.values.size) this.#moments.push({ atMs: performance.now(), values: new Map() });
  }

  /** @param {string} headline @param {Reading[]} readings */
  add(headline, readings) {
    const atMs = performance.now();
    if (atMs - (this.#moments.at(-1)?.atMs ?? atMs) > LONGEST_STEP_MS) this.interrupt();
    this.#moments = this.#moments.filter((moment) => atMs - moment.atMs <= SPAN_MS);
    this.#moments.push({ atMs, values: new Map(readings.map(({ name, value }) => [name, value])) });
    find(".headline b", this.#card).textContent = headline;
    this.#drawLegend(readings);
    this.#drawSeries(atMs, readings);
  }

  /** @param {Reading[]} readings */
  #drawLegend(readings) {
    const entries = readings.map(({ name, color, text }) => {
      const entry = element("li", "", `${name} `, element("b", "", text));
      entry.style.setProperty("--series", `var(--${color})`);
      return entry;
    });
    find(".legend", this.#card).replaceChildren(...entries);
  }

  /** @param {number} nowMs @param {Reading[]} readings */
  #drawSeries(nowMs, readings) {
    const series = readings.map(({ name }, index) =>
      this.#moments.map(({ atMs, values }) => {
        const low = sum(readings.slice(0, this.#stacked ? index : 0).map((below) => values.get(below.name) ?? 0));
        return { x: 100 - (100 * (nowMs - atMs)) / SPAN_MS, low, high: low + (values.get(name) ?? NaN) };
      }),
    );
    const top = roundUp(Math.max(0, ...series.flat().map((point) => point.high || 0)));
    find(".scale :nth-child(1)", this.#card).textContent = short(top);
    find(".scale :nth-child(2)", this.#card).textContent = short(top / 2);

    /** @type {(run: Point[], side: "low" | "high") => string} */
    const trace = (run, side) => run.map((point) => `${point.x},${100 - (100 * point[side]) / top}`).join(" ");
    const shapes = series.map((points, index) => {
      const [runs, { color }] = [knownRuns(points), readings[index]];
      const area = runs.map((run) => `M${trace(run, "high")} ${trace(run.toReversed(), "low")}z`).join("");
      if (this.#stacked) return [shape("area stacked", color, area)];
      return [shape("area", color, area), shape("line", color, runs.map((run) => `M${trace(run, "high")}`).join(""))];
    });
    // The first series matters most, so it is drawn last.
    find("svg", this.#card).replaceChildren(...shapes.toReversed().flat());
  }
}
