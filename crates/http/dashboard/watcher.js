// Polls the learner, and holds all that the page knows of it.

/** @import { Change, Parameters } from "./wire.js" */
/** @import { Range } from "./ranges.js" */
import { linkedKey, linkedRange } from "./address.js";
import * as api from "./api.js";
import { callersKey } from "./family.js";
import { Meter } from "./forecast.js";
import { Palette } from "./palette.js";
import { FRONT_RANGE, rangeNamed } from "./ranges.js";
import { Reading } from "./reading.js";
import { Series } from "./series.js";

export class Watcher {
  /** @type {Parameters | undefined} */
  latest;
  search = "";
  meter = new Meter();
  /** The totals, and the keys that match the search. */
  found = new Reading((/** @type {string} */ search) => api.overview({ search }), 2000);
  /** The open key and those under it. */
  family = new Reading((/** @type {string} */ family) => api.overview({ family }), 2000);
  usage = new Reading(
    (/** @type {string | undefined} */ key, /** @type {Range} */ range) => api.usage(key, range, this.nowMs),
    5000,
  );
  storeFailure = new Reading(api.storeFailure, 5000);
  /** @type {{ key?: string, series?: Series, changes: Change[] }} the key of the last poll, and its report's changes */
  followed = { changes: [] };
  /** @type {Map<string, Palette>} */
  #palettes = new Map();

  /** By the learner's clock. */
  get nowMs() {
    return this.latest?.history.clock.now_ms ?? 0;
  }

  /** @returns {[key: string | undefined, range: Range]} */
  get usageSubject() {
    const key = linkedKey();
    if (!key) return [undefined, FRONT_RANGE];
    return [callersKey(key, this.followed.series?.composition), rangeNamed(linkedRange())];
  }

  /** @type {(key: string) => Palette} */
  palette(key) {
    const palette = this.#palettes.get(key) ?? new Palette();
    this.#palettes.set(key, palette);
    return palette;
  }

  /** Fetches what the first view needs. */
  async poll() {
    const key = linkedKey();
    const [parameters, report] = await Promise.all([
      api.parameters(key),
      key ? api.report(key) : undefined,
      this.found.refresh(this.search),
    ]);
    if (this.found.error) throw this.found.error;
    this.latest = parameters;
    this.meter.read(parameters);
    // Not by name, since a key may be called "constructor".
    const [[own], [estimates]] = [Object.values(parameters.keys), Object.values(report?.keys ?? {})];
    const earlier = this.followed.key === key ? this.followed.series : undefined;
    const series = own && estimates ? (earlier ?? new Series()) : undefined;
    series?.add(this.nowMs, own, estimates);
    this.followed = { key, series, changes: report?.changes ?? [] };
  }

  /** @returns {Promise<void>[]} the calls that no view waits for */
  refreshDetails() {
    const key = linkedKey();
    const family = key ? [this.family.refresh(key)] : [];
    return [...family, this.usage.refresh(...this.usageSubject), this.storeFailure.refresh()];
  }
}
