// Polls the learner, and holds all that the page knows of it.

/** @import { Overview, Parameters } from "./wire.js" */
import * as api from "./api.js";
import { Meter } from "./forecast.js";
import { linkedKey } from "./keys.js";
import { Series } from "./series.js";

/** Beside the open key, this many of the busiest are followed, so that their charts are ready. */
const BUSIEST_FOLLOWED = 4;
const SURVEY_MS = 5000;

export class Watcher {
  /** @type {Parameters | undefined} */
  latest;
  /** @type {Overview | undefined} the totals, and the busiest keys */
  overview;
  /** @type {Overview | undefined} the keys that match the search */
  found;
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
  #search = "";
  /** @type {Promise<void> | undefined} */
  #searching;
  /** @type {string | undefined} */
  #firstKey;

  /** The key in the address, or else the one that was busiest when the page opened. */
  get selected() {
    return linkedKey() || this.#firstKey;
  }

  async poll() {
    if (performance.now() >= this.#nextSurveyMs) await this.#survey();
    const busiest = this.overview?.keys.slice(0, BUSIEST_FOLLOWED).map(({ key }) => key) ?? [];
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
    const hasFirstKeyGone = this.#firstKey && followed.includes(this.#firstKey) && !this.series.has(this.#firstKey);
    if (hasFirstKeyGone) this.#firstKey = undefined;
    if (!this.#firstKey) this.#nextSurveyMs = 0;
    this.followed = followed;
    this.latest = parameters;
    this.perSecond = this.#meter.read(performance.now(), parameters);
  }

  /** Brings `found` up to date with `search`. One call is made at a time, however fast the user types. */
  find(search = this.#search) {
    this.#search = search;
    const catchUp = async () => {
      for (let asked; asked !== this.#search;) {
        asked = this.#search;
        this.found = await api.overview(asked);
      }
    };
    return (this.#searching ??= catchUp().finally(() => (this.#searching = undefined)));
  }

  async #survey() {
    // Not awaited: it makes a commit, which the first view need not wait for. The polls tell of a failure to reach it.
    api.storeTrouble().then(
      (trouble) => (this.storeTrouble = trouble),
      () => {},
    );
    this.overview = await api.overview("");
    if (this.#search) await this.find();
    else this.found = this.overview;
    this.#firstKey ??= this.overview.keys.at(0)?.key;
    this.#nextSurveyMs = performance.now() + SURVEY_MS;
  }
}
