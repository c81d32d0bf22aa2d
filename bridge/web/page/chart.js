// A live chart. The bridge supplies its past, and the page adds a sample each second.

import { fill, find, html, svg } from "./dom.js";
import { compact, moment, number, span } from "./format.js";

/** @typedef {{ms: number, values: number[] | null}} Sample null while there is no contact */

/** The spans that the chart grows through, in minutes. */
const WINDOWS = [1, 2, 5, 10, 20, 30, 60, 180, 360, 720, 1440];
/** A hidden tab may get a turn only once a minute. A longer pause is a hole in the line. */
const HOLE_MS = 90_000;
const SIZE = 1000;
const reach = /** @type {HTMLSelectElement} */ (find("#reach"));

export class Chart {
  /** @type {Sample[]} */
  #samples = [];
  /** @type {number | null} where the pointer is, from 0 at the left to 1 */
  #pointer = null;
  #title;
  #series;
  #plot;
  #legend;

  /**
   * @param {HTMLElement} card
   * @param {string} title
   * @param {[name: string, colour: string][]} series
   */
  constructor(card, title, series) {
    this.#title = title;
    this.#series = series;
    this.#plot = find(".plot", card);
    this.#legend = find(".legend", card);
    this.#plot.addEventListener("pointermove", (event) => {
      const box = find("svg", this.#plot).getBoundingClientRect();
      this.#pointer = (event.clientX - box.left) / box.width;
      this.#draw();
    });
    this.#plot.addEventListener("pointerleave", () => {
      this.#pointer = null;
      this.#draw();
    });
    reach.addEventListener("change", () => this.#draw());
  }

  /**
   * Replaces the samples up to the last of these.
   * @param {Sample[]} past
   * @returns {void}
   */
  remember(past) {
    const end = past.at(-1)?.ms ?? 0;
    this.#samples = [...past, ...this.#samples.filter(({ ms }) => ms > end)];
  }

  /**
   * @param {number[] | null} values one of each series
   * @returns {void}
   */
  add(values) {
    const now = Date.now();
    const start = now - Math.max(...WINDOWS) * 60_000;
    this.#samples = this.#samples.filter(({ ms }) => ms > start && ms <= now);
    this.#samples.push({ ms: now, values });
    this.#draw();
  }

  /** @returns {void} */
  #draw() {
    const newest = this.#samples[this.#samples.length - 1];
    const samples = this.#samples.filter(({ ms }) => newest.ms - ms <= Number(reach.value) * 60_000);
    const minutes = WINDOWS.find((m) => m * 60_000 >= newest.ms - samples[0].ms) ?? Math.max(...WINDOWS);
    const highest = samples.reduce((most, { values }) => Math.max(most, ...(values ?? [])), 0);
    const top = roundUp(highest);
    /** @type {(sample: Sample) => number} */
    const x = ({ ms }) => SIZE * (1 - (newest.ms - ms) / (minutes * 60_000));
    const at = SIZE * (this.#pointer ?? 1);
    const chosen = samples.reduce((a, b) => (Math.abs(x(b) - at) <= Math.abs(x(a) - at) ? b : a));

    fill(this.#plot,
      html("div", "y", ...[top, top / 2, 0].map((n) => html("span", "", compact(n)))),
      svg("svg", { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none" },
        svg("path", { class: "grid", d: [0, SIZE / 2, SIZE].map((y) => `M0 ${y}H${SIZE}`).join("") }),
        ...this.#series.map(([, colour], i) => line(colour, runs(samples).map((run) =>
          run.map((sample) => [x(sample), SIZE * (1 - (sample.values?.[i] ?? 0) / top)])))),
        this.#pointer !== null && svg("path", { class: "pointer", d: `M${x(chosen)} 0V${SIZE}` })),
      html("div", "x", html("span", "", `${minutes === 1 ? "1 min" : span(minutes * 60)} ago`), html("span", "", "now")));
    this.#plot.setAttribute("aria-label", `${this.#title} over the last ${minutes} min, at most ${number(highest)}`);
    fill(this.#legend,
      this.#pointer !== null && html("time", "", moment(chosen.ms)),
      ...this.#series.map(([name, colour], i) =>
        html("span", colour, html("b", "", chosen.values ? number(chosen.values[i]) : "?"), ` ${name}`)));
  }
}

/**
 * The top of an axis: a round number, with some air above the line, whose half is round too.
 * @param {number} n
 * @returns {number}
 */
function roundUp(n) {
  const least = Math.max(n * 1.1, 10);
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= least) ?? 10);
}

/**
 * Splits the samples where nothing is known.
 * @param {Sample[]} samples
 * @returns {Sample[][]}
 */
function runs(samples) {
  /** @type {Sample[][]} */
  const all = [];
  samples.forEach((sample, i) => {
    if (!sample.values) return;
    const before = samples[i - 1];
    if (!before?.values || sample.ms - before.ms > HOLE_MS) all.push([]);
    all[all.length - 1].push(sample);
  });
  return all;
}

/**
 * @param {string} colour
 * @param {number[][][]} pieces each a list of x and y
 * @returns {Element}
 */
function line(colour, pieces) {
  const paths = pieces.map((points) => `M${points.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}h0`);
  const areas = paths.map((path, i) => `${path}V${SIZE}H${pieces[i][0][0].toFixed(1)}Z`);
  return svg("g", { class: colour },
    svg("path", { class: "area", d: areas.join("") }),
    svg("path", { class: "line", d: paths.join("") }));
}
