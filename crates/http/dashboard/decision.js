// Answers "did my rating count?".

/** @import { Decision, DecisionEvent } from "./wire.js" */
/** @import { Child } from "./dom.js" */
import * as api from "./api.js";
import { byId, html, input, name, render, table } from "./dom.js";
import { count, dateTime, dollars, ifKnown, milliseconds, score } from "./format.js";
import { linkTo } from "./keys.js";

/** @type {[string, string?][]} */
const COLUMNS = [
  ["Event"],
  ["Arm"],
  ["Value"],
  ["Latency"],
  ["Cost"],
  ["Acknowledged"],
  ["Counts", "Whether the arm last learned from this event"],
  ["Sequence"],
  ["Draw", "A value above its draw is a success"],
  ["Mass", "The weight that it was added with, in the arm's own units"],
];

export function enableLookup() {
  let latest = 0;
  byId("lookup").addEventListener("submit", async (event) => {
    event.preventDefault();
    const turn = ++latest;
    const content = await api.decision(input("decision-id").value).then(describe, explain);
    if (turn === latest) render(byId("decision"), ...content);
  });
}

/** @type {(error: unknown) => Child[]} */
function explain(error) {
  const text = error instanceof api.Refusal ? error.message : "the learner cannot be reached";
  return [html("p", { class: "warn" }, `No answer: ${text}.`)];
}

/** @type {(decision: Decision) => Child[]} */
function describe({ key, decision_at_ms, events }) {
  const origin = ["Decided ", dateTime(decision_at_ms), " under ", html("a", { href: linkTo(key) }, name(key)), "."];
  return [html("p", {}, html("b", {}, verdict(events)), " ", ...origin), table("events", COLUMNS, events.map(row))];
}

/** @type {(events: DecisionEvent[]) => string} */
function verdict(events) {
  const ratings = events.filter((event) => event.kind === "rating" && event.outcome !== "superseded");
  const last = ratings.at(-1);
  if (!last) return "No rating has arrived.";
  if (last.outcome === "stale") return `Revision ${last.revision} of the rating came too late for its arm.`;
  if (!last.counts) return "The rating is waiting for its completion.";
  return last.rating === null ? "The rating was withdrawn." : `The rating of ${last.rating} counted.`;
}

/** @type {(event: DecisionEvent) => Child[]} */
function row(event) {
  const titles = {
    completion: "Completion",
    failed_attempt: `Failed attempt ${event.attempt}`,
    rating: `Rating, revision ${event.revision}`,
  };
  const value = event.reward ?? event.rating;
  return [
    titles[event.kind],
    event.arm === null ? "–" : name(event.arm),
    value === null ? "withdrawn" : score(value),
    ifKnown(event.latency_ms, milliseconds),
    ifKnown(event.cost_usd, dollars),
    event.outcome,
    event.counts ? html("b", { class: "good" }, "yes") : "no",
    count(event.sequence),
    ifKnown(event.draw, score),
    ifKnown(event.mass, count),
  ];
}
