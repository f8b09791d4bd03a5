// Score and traffic over time, on one time axis, with detected changes marked.

/** @import { ArmReport, Change } from "./wire.js" */
/** @import { Sample, Series } from "./series.js" */
/** @typedef {(value: number) => number} Scale */
import { labelled } from "./arms.js";
import { verdict } from "./changes.js";
import { html, render, svg } from "./dom.js";
import { percent, score, time } from "./format.js";

const [LEFT, RIGHT, HEIGHT] = [42, 6, 344];
const SCORE = { top: 28, bottom: 190 };
const TRAFFIC = { top: 240, bottom: 320 };
const SHORTEST_SPAN_MS = 20_000;
const TICK_STEPS_MS = [5, 10, 15, 30, 60, 120, 300].map((seconds) => 1000 * seconds);
const TICK_WIDTH = 90;
/** Samples further apart than this are not joined: the page was not looking. */
const GAP_MS = 10_000;
/** Outlines that stand on the top of a change's line. */
const MARKS = { worse: "l-6,-9h12z", better: "h6l-6,-9l-6,9z", changed: "h4v-8h-8v8z" };

export class Chart {
  #element;
  /** @type {Series | undefined} */
  #series;
  /** @type {Sample | undefined} the sample being read */
  #cursor;
  /** @type {Scale} */
  #x = () => 0;

  /** @param {HTMLElement} element */
  constructor(element) {
    this.#element = element;
    new ResizeObserver(() => this.draw(this.#series)).observe(element);
    for (const type of /** @type {const} */ (["pointerdown", "pointermove"])) {
      element.addEventListener(type, (event) => this.#pointAt(event.clientX - element.getBoundingClientRect().left));
    }
    element.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && this.#read(undefined));
    element.addEventListener("blur", () => this.#read(undefined));
    element.addEventListener("keydown", (event) => this.#step(event));
  }

  /** @param {Series | undefined} series */
  draw(series) {
    this.#series = series;
    this.#element.hidden = !series;
    if (!series) return;
    const { samples } = series;
    const width = Math.max(this.#element.clientWidth, 200);
    const fromMs = samples[0].atMs;
    const toMs = Math.max(samples[samples.length - 1].atMs, fromMs + SHORTEST_SPAN_MS);
    const x = (this.#x = scale(fromMs, toMs, LEFT, width - RIGHT));
    const cursor = samples.find((sample) => sample === this.#cursor);
    const changes = series.changes.filter(({ at_ms }) => at_ms >= fromMs && at_ms <= toMs);
    const label = `Score and share of traffic of each arm since ${time(fromMs)}`;
    const picture = svg(
      "svg",
      { width, height: HEIGHT, role: "img", "aria-label": label },
      timeAxis(fromMs, toMs, x, width),
      scorePanel(series, x, width),
      trafficPanel(series, x, width),
      svg("g", {}, ...changes.map((change) => changeMark(change, x(change.at_ms), series.colour(change.arm)))),
      cursor && rule(x(cursor.atMs), "cursor"),
    );
    const side = cursor && x(cursor.atMs) > width / 2 ? "left" : "right";
    render(this.#element, picture, html("div", { "aria-live": "polite" }, cursor && readout(series, cursor, side)));
  }

  /** @param {Sample | undefined} sample */
  #read(sample) {
    if (sample === this.#cursor) return;
    this.#cursor = sample;
    this.draw(this.#series);
  }

  /** @param {number} offset */
  #pointAt(offset) {
    const distance = (/** @type {Sample} */ sample) => Math.abs(this.#x(sample.atMs) - offset);
    this.#read(this.#series?.samples.reduce((best, sample) => (distance(sample) < distance(best) ? sample : best)));
  }

  /** @param {KeyboardEvent} event */
  #step(event) {
    const samples = this.#series?.samples ?? [];
    const at = samples.findIndex((sample) => sample === this.#cursor);
    const last = samples.length - 1;
    /** @type {Record<string, number>} */
    const targets = { ArrowLeft: at < 0 ? last : Math.max(at - 1, 0), ArrowRight: Math.min(at + 1, last), Escape: -1 };
    if (!(event.key in targets)) return;
    event.preventDefault();
    this.#read(samples[targets[event.key]]);
  }
}

/** @type {(from: number, to: number, start: number, end: number) => Scale} */
const scale = (from, to, start, end) => (value) => start + ((value - from) / (to - from)) * (end - start);

/** @type {(at: number, className: string) => Element} */
const rule = (at, className) => svg("path", { class: className, d: `M${at},${SCORE.top}V${TRAFFIC.bottom}` });

/** @type {(change: Change, at: number, colour: string) => Element} */
function changeMark(change, at, colour) {
  const mark = svg("path", { d: `M${at},${SCORE.top}${MARKS[verdict(change)]}` });
  return svg("g", { class: `change ${colour}`, "data-verdict": verdict(change) }, rule(at, "dashed"), mark);
}

/** @type {(fromMs: number, toMs: number, x: Scale, width: number) => Element} */
function timeAxis(fromMs, toMs, x, width) {
  const stepMs = TICK_STEPS_MS.find((step) => x(step) - x(0) >= TICK_WIDTH) ?? toMs - fromMs;
  const labels = [];
  for (let atMs = Math.ceil(fromMs / stepMs) * stepMs; x(atMs) < width - TICK_WIDTH / 3; atMs += stepMs) {
    labels.push(svg("text", { x: x(atMs), y: HEIGHT - 6, "text-anchor": "middle" }, time(atMs)));
  }
  return svg(
    "g",
    {},
    svg("text", { x: width - RIGHT, y: 12, "text-anchor": "end" }, "▼ got worse ▲ got better"),
    ...labels,
  );
}

/** @type {(title: string, top: number, ticks: [y: number, label: string][], width: number) => Element} */
function frame(title, top, ticks, width) {
  const lines = ticks.flatMap(([y, label]) => [
    svg("path", { class: "grid", d: `M${LEFT},${y}H${width - RIGHT}` }),
    svg("text", { x: LEFT - 7, y: y + 4, "text-anchor": "end" }, label),
  ]);
  return svg("g", {}, svg("text", { class: "title", y: top - 15 }, title), ...lines);
}

/** @type {(series: Series, x: Scale, width: number) => Element} */
function scorePanel(series, x, width) {
  const arms = [...series.colours.keys()];
  const means = series.samples.flatMap((sample) => arms.flatMap((arm) => sample.arms.get(arm)?.mean ?? []));
  // The axis starts as high as the means allow, so that close arms can be told apart.
  const floor = [0.8, 0.6, 0.2].find((value) => value + 0.03 < Math.min(...means)) ?? 0;
  const y = scale(floor, 1, SCORE.bottom, SCORE.top);
  const shapes = arms.flatMap((arm) =>
    stretches(series.samples.filter((sample) => sample.arms.has(arm))).flatMap((samples) => {
      const trace = (/** @type {(report: ArmReport) => number} */ value) =>
        points(samples, x, (sample) => y(Math.max(value(/** @type {ArmReport} */ (sample.arms.get(arm))), floor)));
      const [low, high] = [0, 1].map((end) => trace(({ interval }) => interval[end]));
      const line = trace(({ mean }) => mean);
      return [
        svg("path", { class: `band ${series.colour(arm)}`, d: outline(low, high) }),
        svg("path", { class: `line ${series.colour(arm)}`, d: `M${line.join("L")}h0` }),
      ];
    }),
  );
  const ticks = [0, 1, 2, 3, 4].map((step) => floor + ((1 - floor) * step) / 4);
  const grid = frame(
    "Score",
    SCORE.top,
    ticks.map((tick) => [y(tick), tick.toFixed(2)]),
    width,
  );
  return svg("g", {}, grid, ...shapes);
}

/** @type {(series: Series, x: Scale, width: number) => Element} */
function trafficPanel(series, x, width) {
  const arms = [...series.colours.keys()];
  const y = scale(0, 1, TRAFFIC.bottom, TRAFFIC.top);
  /** @type {(sample: Sample, layers: number) => number} */
  const stacked = (sample, layers) =>
    arms.slice(0, layers).reduce((sum, arm) => sum + (sample.arms.get(arm)?.recent_share ?? 0), 0);
  const shapes = stretches(series.samples).flatMap((samples) => {
    const edge = (/** @type {number} */ layers) =>
      points(samples, x, (sample) => y(layers > arms.length ? 1 : stacked(sample, layers)));
    // The top layer is whatever the arms that are not drawn get.
    return [...arms, ""].map((arm, layer) =>
      svg("path", { class: `area ${series.colour(arm)}`, d: outline(edge(layer), edge(layer + 1)) }),
    );
  });
  const grid = frame(
    "Share of traffic",
    TRAFFIC.top,
    [0, 50, 100].map((tick) => [y(tick / 100), `${tick}%`]),
    width,
  );
  return svg("g", {}, grid, ...shapes);
}

/** @type {(samples: Sample[]) => Sample[][]} */
function stretches(samples) {
  const starts = samples.flatMap((sample, at) => (!at || sample.atMs - samples[at - 1].atMs > GAP_MS ? at : []));
  return starts.map((start, index) => samples.slice(start, starts[index + 1]));
}

/** @type {(samples: Sample[], x: Scale, y: (sample: Sample) => number) => string[]} */
const points = (samples, x, y) => samples.map((sample) => `${x(sample.atMs).toFixed(1)},${y(sample).toFixed(1)}`);

/** @type {(lower: string[], upper: string[]) => string} */
const outline = (lower, upper) => `M${[...lower, ...upper.toReversed()].join("L")}Z`;

/** @type {(series: Series, sample: Sample, side: string) => Element} */
function readout(series, sample, side) {
  const rows = [...series.colours.keys()].flatMap((arm) => {
    const report = sample.arms.get(arm);
    if (!report) return [];
    const figures = [score(report.mean), percent(report.recent_share)];
    return [labelled(series, arm), ...figures.map((figure) => html("span", {}, figure))];
  });
  const titles = [time(sample.atMs), "Score", "Traffic"].map((title) => html("b", {}, title));
  return html("div", { class: `readout ${side}` }, ...titles, ...rows);
}
