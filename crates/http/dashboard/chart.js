// Several panels on one time axis, with detected changes marked, and a readout of any moment.

/** @import { Scale } from "./axes.js" */
/** @import { Palette } from "./palette.js" */
/** @import { Panel } from "./panels.js" */
/** @import { Change } from "./wire.js" */
/** @typedef {Record<string, number | null>} Figures */
/** @typedef {{ fromMs: number, toMs: number, arms: Map<string | null, Figures> }} Sample */
/**
 * @typedef {object} Plot
 * @property {number} fromMs
 * @property {number} toMs
 * @property {Sample[]} samples the oldest first
 * @property {Panel[]} panels
 * @property {(sample: Sample) => string} describe its time, for the readout
 */
/** @typedef {{ plot: Plot, palette: Palette, changes: Change[] }} Scene */
import { scale, timeTicks } from "./axes.js";
import { verdict } from "./changes.js";
import { html, render, svg } from "./dom.js";
import { dateTime, ifKnown } from "./format.js";
import { drawPanel, total } from "./panels.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [54, 6, 30, 24];
/** The panels share this height, and each has a heading above it. */
const [PANELS_HEIGHT, HEADING] = [360, 42];
const TICK_WIDTH = 76;
/** Outlines that stand on the top of a change's line. */
const MARKS = { worse: "l-6,-9h12z", better: "h6l-6,-9l-6,9z", changed: "h4v-8h-8v8z" };

export class Chart {
  #element;
  /** @type {Scene | undefined} */
  #scene;
  /** @type {number | undefined} the start of the sample being read */
  #cursorMs;
  /** @type {Scale} */
  #x = () => 0;

  /** @param {HTMLElement} element */
  constructor(element) {
    this.#element = element;
    // Drawing can change the height, which must wait until the observer has returned.
    new ResizeObserver(() => requestAnimationFrame(() => this.draw(this.#scene))).observe(element);
    for (const type of /** @type {const} */ (["pointerdown", "pointermove"])) {
      element.addEventListener(type, (event) => this.#pointAt(event.clientX - element.getBoundingClientRect().left));
    }
    element.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && this.#read(undefined));
    element.addEventListener("blur", () => this.#read(undefined));
    element.addEventListener("keydown", (event) => this.#step(event));
  }

  /** @param {Scene | undefined} scene */
  draw(scene) {
    this.#scene = scene;
    this.#element.hidden = !scene;
    if (!scene) return;
    const { plot, palette } = scene;
    const { fromMs, toMs, samples, panels } = plot;
    const width = Math.max(this.#element.clientWidth, 200);
    const [left, right, bottom] = [LEFT, width - RIGHT, TOP + PANELS_HEIGHT + HEADING * (panels.length - 1)];
    const x = (this.#x = scale(fromMs, toMs, left, right));
    const height = PANELS_HEIGHT / panels.length;
    const drawn = panels.map((panel, place) => {
      const top = TOP + place * (height + HEADING);
      return drawPanel(panel, samples, palette, { left, right, top, bottom: top + height, x });
    });
    const ticks = timeTicks(fromMs, toMs, (right - left) / TICK_WIDTH)
      .filter(([atMs]) => x(atMs) < width - TICK_WIDTH / 3)
      .map(([atMs, label]) => svg("text", { x: x(atMs), y: bottom + 18, "text-anchor": "middle" }, label));
    const marks = scene.changes
      .filter(({ at_ms }) => at_ms >= fromMs && at_ms <= toMs)
      .map((change) => changeMark(change, x(change.at_ms), bottom, palette));
    const cursor = samples.find((sample) => sample.fromMs === this.#cursorMs);
    const label = `${panels.map(({ title }) => title).join(", ")}, for each arm since ${dateTime(fromMs)}`;
    const picture = svg(
      "svg",
      { width, height: bottom + BOTTOM, role: "img", "aria-label": label },
      svg("g", {}, ...ticks),
      svg("g", {}, ...marks),
      ...drawn,
      cursor && svg("path", { class: "cursor", d: `M${x(middle(cursor))},${TOP}V${bottom}` }),
    );
    const side = cursor && x(middle(cursor)) > width / 2 ? "left" : "right";
    const legend = [...palette.arms.map((arm) => palette.label(arm)), html("small", {}, "▼ got worse ▲ got better")];
    render(
      this.#element,
      html("p", { class: "legend" }, ...legend),
      picture,
      html("div", { "aria-live": "polite" }, cursor && readout(scene, cursor, side)),
    );
  }

  /** @param {Sample | undefined} sample */
  #read(sample) {
    if (sample?.fromMs === this.#cursorMs) return;
    this.#cursorMs = sample?.fromMs;
    this.draw(this.#scene);
  }

  /** @param {number} offset */
  #pointAt(offset) {
    const distance = (/** @type {Sample} */ sample) => Math.abs(this.#x(middle(sample)) - offset);
    this.#read(this.#scene?.plot.samples.reduce((best, sample) => (distance(sample) < distance(best) ? sample : best)));
  }

  /** @param {KeyboardEvent} event */
  #step(event) {
    const samples = this.#scene?.plot.samples ?? [];
    const at = samples.findIndex((sample) => sample.fromMs === this.#cursorMs);
    const last = samples.length - 1;
    /** @type {Record<string, number>} */
    const targets = {
      ArrowLeft: at < 0 ? last : Math.max(at - 1, 0),
      ArrowRight: Math.min(at + 1, last),
      Home: 0,
      End: last,
      Escape: -1,
    };
    if (!(event.key in targets)) return;
    event.preventDefault();
    this.#read(samples[targets[event.key]]);
  }
}

/** @type {(sample: Sample) => number} */
const middle = ({ fromMs, toMs }) => (fromMs + toMs) / 2;

/** @type {(change: Change, at: number, bottom: number, palette: Palette) => Element} */
const changeMark = (change, at, bottom, palette) =>
  svg(
    "g",
    { class: `change ${palette.colour(change.arm)}`, "data-verdict": verdict(change) },
    svg("path", { class: "dashed", d: `M${at},${TOP}V${bottom}` }),
    svg("path", { d: `M${at},${TOP - 1}${MARKS[verdict(change)]}` }),
  );

/** @type {(scene: Scene, sample: Sample, side: string) => Element} */
function readout({ plot: { panels, describe }, palette }, sample, side) {
  /** @type {(arm: string | null, value: (panel: Panel) => number | null | undefined) => Element} */
  const row = (arm, value) =>
    html(
      "div",
      {},
      palette.label(arm),
      ...panels.map((panel) => html("span", {}, ifKnown(value(panel), panel.format))),
    );
  const named = palette.arms.filter((arm) => sample.arms.has(arm));
  const others = [...sample.arms.keys()].filter((arm) => arm === null || !named.includes(arm));
  return html(
    "div",
    { class: `readout ${side} of-${panels.length}` },
    html("div", {}, html("b", {}, describe(sample)), ...panels.map(({ column }) => html("b", {}, column))),
    ...named.map((arm) => row(arm, ({ figure }) => sample.arms.get(arm)?.[figure])),
    others.length > 0 && row(null, ({ figure, stacks }) => (stacks ? total(sample, figure, others) : null)),
  );
}
