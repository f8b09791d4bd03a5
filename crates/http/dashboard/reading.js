// One of the learner's costlier answers, kept fresh.

/** After each call it rests this many times as long as the call took, so that no page keeps a learner busy. */
const REST_FACTOR = 20;
const LONGEST_REST_MS = 60_000;

/**
 * @template {unknown[]} Subject
 * @template Value
 */
export class Reading {
  /** @type {Value | undefined} the last answer, which may be about an earlier subject */
  latest;
  /** @type {unknown} why the last call failed, if it did */
  error;
  #load;
  #restMs;
  #dueMs = 0;
  /** @type {Subject | undefined} */
  #wanted;
  #answered = "";
  /** @type {Promise<void> | undefined} */
  #loading;

  /**
   * @param {(...subject: Subject) => Promise<Value>} load
   * @param {number} restMs the least time between calls about one subject
   */
  constructor(load, restMs) {
    this.#load = load;
    this.#restMs = restMs;
  }

  /** @type {(...subject: Subject) => Value | undefined} the last answer, if it is about this subject */
  about = (...subject) => (JSON.stringify(subject) === this.#answered ? this.latest : undefined);

  /** @type {(...subject: Subject) => Promise<void>} makes one call at a time, however fast the subject changes */
  refresh = (...subject) => {
    this.#wanted = subject;
    return (this.#loading ??= this.#catchUp().finally(() => (this.#loading = undefined)));
  };

  async #catchUp() {
    while (this.#wanted && (JSON.stringify(this.#wanted) !== this.#answered || performance.now() >= this.#dueMs)) {
      const [subject, startedMs] = [this.#wanted, performance.now()];
      try {
        this.latest = await this.#load(...subject);
      } catch (error) {
        [this.error, this.#dueMs] = [error, 0];
        return;
      }
      [this.#answered, this.error] = [JSON.stringify(subject), undefined];
      const restMs = Math.max(this.#restMs, REST_FACTOR * (performance.now() - startedMs));
      this.#dueMs = performance.now() + Math.min(restMs, LONGEST_REST_MS);
    }
  }
}
