// Polls the learner, and holds all that the page knows of it.

/** @import { Parameters } from "./wire.js" */
/** @import { Listed } from "./keys.js" */
import * as api from "./api.js";
import { Meter } from "./forecast.js";
import { linkedKey, listKeys } from "./keys.js";
import { Series } from "./series.js";

/** Beside the open key, this many of the busiest are followed, so that their charts are ready. */
const BUSIEST_FOLLOWED = 4;
const SURVEY_MS = 5000;

export class Watcher {
  /** @type {Parameters | undefined} */
  latest;
  /** @type {Listed[]} */
  keys = [];
  /** @type {Map<string, Series>} */
  series = new Map();
  /** @type {string[]} the keys asked for in the last poll */
  followed = [];
  /** @type {number | null} */
  perSecond = null;
  /** @type {string | null} */
  storeTrouble = null;
  #meter = new Meter();
  #nextSurveyMs = 0;
  /** @type {string | undefined} */
  #firstKey;

  /** The key in the address, or else the one that was busiest when the page opened. */
  get selected() {
    return linkedKey() || this.#firstKey;
  }

  async poll() {
    if (performance.now() >= this.#nextSurveyMs) await this.#survey();
    const busiest = this.keys.slice(0, BUSIEST_FOLLOWED).map((key) => key.name);
    const followed = [...new Set([this.selected ?? [], busiest].flat())];
    const [parameters, report] = await Promise.all([api.parameters(followed), api.report(followed)]);
    // Maps, since a key may be called "constructor".
    const reports = new Map(Object.entries(report.keys));
    const earlier = this.series;
    this.series = new Map();
    for (const [name, key] of Object.entries(parameters.keys)) {
      const estimates = reports.get(name);
      if (!estimates) continue;
      const series = earlier.get(name) ?? new Series();
      const changes = report.changes.filter((change) => change.key === name);
      series.add(parameters.history.clock.now_ms, key, estimates, changes);
      this.series.set(name, series);
    }
    if (!this.keys.length && this.series.size) this.#nextSurveyMs = 0;
    this.followed = followed;
    this.latest = parameters;
    this.perSecond = this.#meter.read(performance.now(), parameters);
  }

  /** Lists every key. That costs the learner more the more arms it has, so it is done less often then. */
  async #survey() {
    const [parameters, storeTrouble] = await Promise.all([api.parameters([]), api.storeTrouble()]);
    this.keys = listKeys(parameters);
    this.storeTrouble = storeTrouble;
    if (!this.keys.some((key) => key.name === this.#firstKey)) this.#firstKey = this.keys.at(0)?.name;
    const oneMsPerArm = this.keys.reduce((sum, key) => sum + key.arms, 0);
    this.#nextSurveyMs = performance.now() + Math.max(SURVEY_MS, oneMsPerArm);
  }
}
