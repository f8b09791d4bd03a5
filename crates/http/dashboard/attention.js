// The front page: what needs attention, over all keys.

/** @import { Child } from "./dom.js" */
/** @import { Overview, Parameters } from "./wire.js" */
import { changeList } from "./changes.js";
import { controlList, current, newControlButton } from "./controls.js";
import { byId, card, html, muted, render } from "./dom.js";
import { counted } from "./format.js";
import { waitingList } from "./guard.js";
import { refusalList, tallies } from "./refusals.js";

/** @type {(text: string) => Child[]} */
const none = (text) => [muted(text)];

/** @type {(overview: Overview, latest: Parameters) => void} */
export function renderAttention(overview, { controls, history }) {
  const { changes, changed_keys: changedKeys, waiting } = overview;
  const nowMs = history.clock.now_ms;
  const among = overview.matching_keys < overview.total_keys ? " that match the search" : "";
  const reach = `The newest ${changes.length}, from ${counted(changedKeys, "key")}${among} with a change. Search to narrow them.`;
  const detected = changes.length
    ? [...changeList(changes, nowMs), html("small", {}, reach)]
    : none(`None in the keys${among}.`);
  const inForce = current(controls, nowMs);
  const steering = inForce.length ? controlList(inForce, nowMs) : none("None: the learner alone steers.");
  const refused = tallies(history).length ? refusalList(history) : none("None since the learner started.");
  render(
    byId("attention"),
    card("recent-changes", "Recent changes", ...detected),
    card("waiting", "Waiting for ratings", ...(waiting.length ? waitingList(overview) : none(`No keys${among}.`))),
    card("refusals", "Refused events", ...refused),
    card("all-controls", "Controls in force", ...steering, newControlButton(undefined)),
  );
}
