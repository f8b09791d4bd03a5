// Calls to the learner. Paths are relative, so the page also works behind a proxy's prefix.

/** @import { Decision, Overview, Parameters, Report } from "./wire.js" */

const TOKEN_ITEM = "pointsman-token";
const TIMEOUT_MS = 15_000;

/** The learner's own refusal, as opposed to a failure to reach it. */
export class Refusal extends Error {
  /** @param {{ reason: string, detail: string }} problem */
  constructor({ reason, detail }) {
    super(detail);
    this.reason = reason;
  }
}

/** @type {(error: unknown, reason: string) => boolean} */
export const isRefusal = (error, reason) => error instanceof Refusal && error.reason === reason;

export const token = {
  get: () => sessionStorage.getItem(TOKEN_ITEM),
  set: (/** @type {string} */ value) => sessionStorage.setItem(TOKEN_ITEM, value),
  forget: () => sessionStorage.removeItem(TOKEN_ITEM),
};

/** @type {(path: string, query?: string[][]) => Promise<any>} */
async function get(path, query = []) {
  const response = await fetch(query.length ? `${path}?${new URLSearchParams(query)}` : path, {
    headers: token.get() ? { authorization: `Bearer ${token.get()}` } : {},
    cache: "no-store",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.ok) return response.json();
  if (response.headers.get("content-type") === "application/problem+json") throw new Refusal(await response.json());
  throw new Error(`status ${response.status}`);
}

/** @type {(keys: string[]) => string[][]} no key would mean every key, so it asks for the empty name, which none has */
const only = (keys) => (keys.length ? keys : [""]).map((key) => ["key", key]);

/** @type {(search: string) => Promise<Overview>} */
export const overview = (search) => get("policy/overview", [["search", search]]);

/** @type {(keys: string[]) => Promise<Parameters>} */
export const parameters = (keys) => get("policy/parameters", only(keys));

/** @type {(keys: string[]) => Promise<Report>} */
export const report = (keys) => get("policy/report", only(keys));

/** @type {(id: string) => Promise<Decision>} */
export const decision = (id) => get(`policy/decisions/${encodeURIComponent(id)}`);

/** @returns {Promise<string | null>} why the store cannot commit, if it cannot */
export async function storeTrouble() {
  try {
    await get("readyz");
    return null;
  } catch (error) {
    if (error instanceof Refusal) return error.message;
    throw error;
  }
}
