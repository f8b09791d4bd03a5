// One figure of every arm over time, as lines or stacked.

/** @import { Axis, Scale } from "./axes.js" */
/** @import { Sample } from "./chart.js" */
/** @import { Palette } from "./palette.js" */
/**
 * @typedef {object} Panel
 * @property {string} title
 * @property {string} column its title in the readout
 * @property {string} figure which of a sample's figures it shows
 * @property {(value: number) => string} format
 * @property {(values: number[]) => Axis} axis
 * @property {boolean} [stacks]
 * @property {boolean} [isSparse] whether it rests on so few values that a little-used arm is drawn faintly
 * @property {[low: string, high: string]} [band] the figures that bound an area around each line
 */
/** @typedef {{ left: number, right: number, top: number, bottom: number, x: Scale }} Frame */
import { svg } from "./dom.js";
import { isNotable } from "./palette.js";

/** @type {(panel: Panel, samples: Sample[], palette: Palette, frame: Frame) => Element} */
export function drawPanel(panel, samples, palette, { left, right, top, bottom, x }) {
  const { title, figure, stacks } = panel;
  const heading = svg("text", { class: "title", y: top - 14 }, title);
  const known = samples.filter((sample) => [...sample.arms.values()].some((arm) => arm[figure] !== null));
  const values = known.flatMap((sample) =>
    stacks ? total(sample, figure) : palette.arms.flatMap((arm) => sample.arms.get(arm)?.[figure] ?? []),
  );
  if (!values.length) return svg("g", {}, heading, svg("text", { x: left, y: (top + bottom) / 2 }, "None reported."));
  const { ticks, height } = panel.axis(values);
  const y = (/** @type {number} */ value) => bottom - Math.max(height(value), 0) * (bottom - top);
  const grid = ticks.flatMap(([value, label]) => [
    svg("path", { class: "grid", d: `M${left},${y(value)}H${right}` }),
    svg("text", { x: left - 7, y: y(value) + 4, "text-anchor": "end" }, label),
  ]);
  const shapes = (stacks ? layers : lines)(panel, known, palette, x, y);
  return svg("g", { "data-figure": figure }, heading, ...grid, ...shapes);
}

/** @type {(sample: Sample, figure: string, arms?: (string | null)[]) => number} */
export const total = (sample, figure, arms = [...sample.arms.keys()]) =>
  arms.reduce((sum, arm) => sum + (sample.arms.get(arm)?.[figure] ?? 0), 0);

/** @typedef {(panel: Panel, samples: Sample[], palette: Palette, x: Scale, y: Scale) => Element[]} Shapes */

/** @type {Shapes} */
function lines({ figure, band, isSparse }, samples, palette, x, y) {
  return palette.arms.flatMap((arm) => {
    const runs = stretches(samples.filter((sample) => typeof sample.arms.get(arm)?.[figure] === "number"));
    /** @type {(run: Sample[], figure: string) => string[]} */
    const trace = (run, figure) =>
      run.map((sample) => point(x((sample.fromMs + sample.toMs) / 2), y(total(sample, figure, [arm]))));
    const line = runs.map((run) => `M${trace(run, figure).join("L")}h0`);
    const area = band ? runs.map((run) => outline(trace(run, band[0]), trace(run, band[1]))) : [];
    const isFaint = isSparse && !samples.some((sample) => isNotable(total(sample, "share", [arm])));
    return [path("band", palette.colour(arm), area), path(isFaint ? "line faint" : "line", palette.colour(arm), line)];
  });
}

/** @type {Shapes} */
function layers({ figure }, samples, palette, x, y) {
  const { arms } = palette;
  /** @type {(run: Sample[], layers: number) => string[]} */
  const edge = (run, layers) =>
    run.flatMap((sample) => {
      const level = y(total(sample, figure, layers > arms.length ? undefined : arms.slice(0, layers)));
      return [point(x(sample.fromMs), level), point(x(sample.toMs), level)];
    });
  // The top layer is whatever the arms without a colour have.
  return [...arms, null].map((arm, layer) => {
    const areas = stretches(samples).map((run) => outline(edge(run, layer), edge(run, layer + 1)));
    return path("area", palette.colour(arm), areas);
  });
}

/** @type {(samples: Sample[]) => Sample[][]} those that follow one another without a gap */
function stretches(samples) {
  const starts = samples.flatMap((sample, at) => (sample.fromMs === samples[at - 1]?.toMs ? [] : at));
  return starts.map((start, index) => samples.slice(start, starts[index + 1]));
}

/** @type {(kind: string, colour: string, parts: string[]) => Element} */
const path = (kind, colour, parts) => svg("path", { class: `${kind} ${colour}`, d: parts.join("") });

/** @type {(x: number, y: number) => string} */
const point = (x, y) => `${x.toFixed(1)},${y.toFixed(1)}`;

/** @type {(lower: string[], upper: string[]) => string} */
const outline = (lower, upper) => `M${[...lower, ...upper.toReversed()].join("L")}Z`;
