// Calls to the learner. Paths are relative, so the page also works behind a proxy's prefix.

/** @import { Decision, Overview, Parameters, Report, SetDone, Usage } from "./wire.js" */
/** @import { Range } from "./ranges.js" */
import { startOf } from "./ranges.js";

const TOKEN_ITEM = "pointsman-token";
const TIMEOUT_MS = 15_000;
/** Steps this many times as long fit into an answer, however many arms there are. */
const COARSER = 8;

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

/** @type {(error: unknown) => string} */
export const explain = (error) => (error instanceof Refusal ? error.message : "the learner cannot be reached");

export const token = {
  get: () => sessionStorage.getItem(TOKEN_ITEM),
  set: (/** @type {string} */ value) => sessionStorage.setItem(TOKEN_ITEM, value),
  forget: () => sessionStorage.removeItem(TOKEN_ITEM),
};

/** @type {(path: string, request?: RequestInit, bearer?: string | null) => Promise<any>} */
async function call(path, request = {}, bearer = token.get()) {
  const response = await fetch(path, {
    ...request,
    headers: bearer ? { authorization: `Bearer ${bearer}` } : {},
    cache: "no-store",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.ok) return response.json();
  if (response.headers.get("content-type") === "application/problem+json") throw new Refusal(await response.json());
  throw new Error(`status ${response.status}`);
}

/** @type {(path: string, query: Record<string, string | number | undefined>) => Promise<any>} */
function get(path, query) {
  const given = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]));
  return call(`${path}?${new URLSearchParams(given)}`);
}

/** @type {(query: { search?: string, family?: string }) => Promise<Overview>} */
export const overview = (query) => get("policy/overview", query);

/** @type {(key?: string) => Promise<Parameters>} no key would mean all, so it asks for the empty name, which none has */
export const parameters = (key = "") => get("policy/parameters", { key });

/** @type {(key: string) => Promise<Report>} */
export const report = (key) => get("policy/report", { key });

/** @type {(key: string | undefined, range: Range, nowMs: number) => Promise<Usage & { stepMs?: number }>} */
export function usage(key, range, nowMs) {
  const inSteps = async (/** @type {number | undefined} */ stepMs) => ({
    ...(await get("policy/usage", { key, from_ms: startOf(range, nowMs), step_s: stepMs && stepMs / 1000 })),
    stepMs,
  });
  return inSteps(range.stepMs).catch((error) => {
    // Hundreds of arms can make more rows than one answer holds.
    if (range.stepMs && isRefusal(error, "invalid")) return inSteps(COARSER * range.stepMs);
    throw error;
  });
}

/** @type {(change: object, adminToken?: string) => Promise<SetDone>} */
export const set = (change, adminToken) =>
  call("policy/admin/set", { method: "POST", body: JSON.stringify(change) }, adminToken);

/** @type {(id: string) => Promise<Decision>} */
export const decision = (id) => call(`policy/decisions/${encodeURIComponent(id)}`);

/** @returns {Promise<string>} why the store cannot commit; empty if it can */
export async function storeFailure() {
  try {
    await call("readyz");
    return "";
  } catch (error) {
    if (error instanceof Refusal) return error.message;
    throw error;
  }
}
