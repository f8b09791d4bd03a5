// Answers "did my rating count?".

/** @import { Decision, DecisionEvent } from "./wire.js" */
/** @import { Child } from "./dom.js" */
import * as api from "./api.js";
import { byId, html, input, keyLink, muted, name, render, table } from "./dom.js";
import { dateTime, dollars, grade, ifKnown, milliseconds } from "./format.js";

/** @type {[string, string?][]} */
const COLUMNS = [
  ["Event"],
  ["Arm"],
  ["Value", "The reward or the rating"],
  ["Latency"],
  ["Cost"],
  ["What became of it"],
];

/** @type {Record<string, string>} */
const CHOICES = {
  learned: "It was routed by what had been learned.",
  control: "It was in the control group, so the baseline routed it.",
  guarded: "The baseline chose its model, since the key was waiting for ratings.",
  sole: "Only one arm was on offer.",
};

export function enableLookup() {
  let latest = 0;
  byId("lookup").addEventListener("submit", async (event) => {
    event.preventDefault();
    const [turn, id] = [++latest, input("decision-id").value];
    render(byId("decision"), muted("Looking up ", name(id.trim()), "…"));
    const content = await find(id).then(describe, explain);
    if (turn === latest) render(byId("decision"), ...content);
  });
}

/** @type {(id: string) => Promise<Decision>} spaces around an id may be part of it, but mostly came with the paste */
const find = (id) =>
  api.decision(id).catch((error) => {
    if (api.isRefusal(error, "not_found") && id.trim() && id.trim() !== id) return api.decision(id.trim());
    throw error;
  });

/** @type {(error: unknown) => Child[]} */
const explain = (error) => [html("p", { class: "warn" }, `No answer: ${api.explain(error)}.`)];

/** @type {(decision: Decision) => Child[]} */
function describe({ decision_id: id, key, decision_at_ms: atMs, events }) {
  const choice = CHOICES[events.find((event) => event.choice)?.choice ?? ""] ?? "";
  const origin = ["Decision ", name(id), ` was made on ${dateTime(atMs)} under `, keyLink(key), `. ${choice}`];
  // Any other rating was replaced by this one, or came after it with a lower revision.
  const rating = events.findLast((event) => event.kind === "rating" && event.outcome !== "superseded");
  const rows = events.map((event) => row(event, event.kind === "rating" && event !== rating));
  return [html("p", {}, html("b", {}, verdict(rating)), " ", ...origin), table("events", COLUMNS, rows)];
}

/** @type {(rating: DecisionEvent | undefined) => string} */
function verdict(rating) {
  if (!rating) return "No rating has arrived.";
  if (rating.outcome === "stale") return "The rating came too late: its arm had been reset, or had changed.";
  if (rating.arm === null) return "The rating is waiting for its completion.";
  if (rating.rating === null) return "The rating was withdrawn.";
  return `The rating of ${rating.rating} ${rating.counts ? "counted" : "no longer counts: its arm was reset or deleted"}.`;
}

/** @type {(event: DecisionEvent, isReplaced: boolean) => Child} */
function fate({ counts, outcome, arm }, isReplaced) {
  if (counts) return html("b", { class: "good" }, "Counted");
  if (isReplaced) return "Replaced by a later revision";
  if (outcome === "stale") return "Came too late";
  return arm === null ? "Waiting for the completion" : "Forgotten with its arm";
}

/** @type {(event: DecisionEvent, isReplaced: boolean) => Child[]} */
function row(event, isReplaced) {
  const titles = {
    completion: "Completion",
    failed_attempt: `Failed attempt ${event.attempt}`,
    rating: `Rating, revision ${event.revision}`,
  };
  const value = event.reward ?? event.rating;
  return [
    titles[event.kind],
    event.arm === null ? "–" : name(event.arm),
    value === null ? "withdrawn" : grade(value),
    ifKnown(event.latency_ms, milliseconds),
    ifKnown(event.cost_usd, dollars),
    fate(event, isReplaced),
  ];
}
