// The list of keys, as their families. Only a screenful is drawn, however many there are.

/** @import { FamilySummary, KeySummary, Overview } from "./wire.js" */
/** @typedef {{ key: string, own?: KeySummary, family?: FamilySummary }} Entry */
import { linkedKey, linkTo } from "./address.js";
import { verdictBadge } from "./changes.js";
import { byId, html, input, name, render } from "./dom.js";
import { ancestors } from "./family.js";
import { count, counted } from "./format.js";
import { isWaiting } from "./guard.js";

const MARKED_FOR_MS = 86_400_000;
/** Names that share a start of this length are shown without it. */
const LONG_PREFIX = 16;
const collator = new Intl.Collator("en", { numeric: true });

/** @type {Map<string, Entry>} what the list last showed */
let shown = new Map();

/** @type {(found: Overview, nowMs: number) => void} */
export function renderKeys(found, nowMs) {
  shown = entriesOf(found);
  const branches = Map.groupBy(shown.values(), ({ key }) => ancestors(key).at(-1) ?? "");
  // A list that is whole goes by name, and so holds still.
  const isCut = found.keys.length < found.matching_keys;
  /** @type {(one: Entry, other: Entry) => number} */
  const order = (one, other) => (isCut && attempts(other) - attempts(one)) || collator.compare(one.key, other.key);
  /** @type {(parent: string, depth: number) => Element[]} */
  const items = (parent, depth) => {
    const siblings = branches.get(parent)?.sort(order) ?? [];
    const labels = shortened(siblings.map(({ key }) => key.slice(parent.length)));
    return siblings.flatMap((entry, place) => [
      item(entry, labels[place], depth, nowMs),
      ...items(entry.key, depth + 1),
    ]);
  };
  const front = html("a", { href: "#", "aria-current": !linkedKey() && "page" }, html("b", {}, "All keys"));
  const all = [html("li", { "data-id": "" }, front), ...items("", 0)];
  // The list is one stop for Tab; the arrow keys move within it.
  const links = all.flatMap((item) => item.firstElementChild ?? []);
  const tabStop = links.find((link) => link.hasAttribute("aria-current")) ?? front;
  links.forEach((link) => link.setAttribute("tabindex", link === tabStop ? "0" : "-1"));
  render(byId("keys"), ...all);
  const { keys, matching_keys: matching } = found;
  const cut = isCut && `The ${keys.length} busiest of ${count(matching)}. Type to narrow them.`;
  render(byId("keys-note"), matching ? cut : "No key matches.");
}

/** @type {(entry: Entry) => number} */
const attempts = ({ own, family }) => (own?.pulls ?? 0) + (family?.pulls ?? 0);

/** @type {(found: Overview) => Map<string, Entry>} */
function entriesOf({ keys, families }) {
  /** @type {Map<string, Entry>} */
  const entries = new Map(keys.map((own) => [own.key, { key: own.key, own }]));
  for (const family of families.filter(({ key }) => key)) {
    entries.set(family.key, { ...entries.get(family.key), key: family.key, family });
  }
  // The key that has the focus stays, even when busier ones have pushed it out.
  const focused = byId("keys").querySelector("li:focus-within")?.getAttribute("data-id");
  for (const key of focused ? [...ancestors(focused), focused] : []) {
    entries.set(key, entries.get(key) ?? shown.get(key) ?? { key });
  }
  return entries;
}

/** @type {(labels: string[]) => string[]} without a long start that several share, so that what differs shows */
function shortened(labels) {
  const alike = Map.groupBy(labels, (label) => label.slice(0, LONG_PREFIX));
  return labels.map((label) => {
    const group = alike.get(label.slice(0, LONG_PREFIX)) ?? [];
    if (group.length < 2) return label;
    let shared = LONG_PREFIX;
    while (shared < label.length && group.every((other) => other[shared] === label[shared])) shared++;
    // From the start of the word in which they differ, if that is near.
    const word = label.slice(shared - 6, shared).match(/[^-_./: ]*$/u)?.[0] ?? "";
    const start = label.slice(0, alike.size > 1 ? LONG_PREFIX : 6);
    return `${start}…${word}${label.slice(shared)}`.toWellFormed();
  });
}

/** @type {(entry: Entry, label: string, depth: number, nowMs: number) => Element} */
function item({ key, own, family }, label, depth, nowMs) {
  const size = family ? `${counted(family.keys, "key")} under it` : counted(own?.arms ?? 0, "arm");
  const change = own?.last_change;
  const link = html(
    "a",
    { href: linkTo(key), title: key, "aria-current": key === linkedKey() && "page", "data-key": own ? key : false },
    name(label),
    change && nowMs - change.at_ms < MARKED_FOR_MS && verdictBadge(change),
    own && isWaiting(own.guarded_share) && html("b", { class: "badge warn" }, "waiting"),
    html("small", {}, `${size} · ${counted(attempts({ key, own, family }), "attempt")}`),
  );
  return html("li", { class: `depth-${depth}`, "data-id": key }, link);
}

/**
 * `/` finds, the arrow keys move through the list, and Enter opens the first match.
 * @param {() => Promise<void>} listed resolves once the list shows what has been typed
 */
export function enableKeyboard(listed) {
  const filter = input("filter");
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    filter.focus();
    filter.select();
  });
  filter.closest("nav")?.addEventListener("keydown", async (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const isFromFilter = event.target === filter;
    if (!step && !(isFromFilter && event.key === "Enter")) return;
    event.preventDefault();
    if (isFromFilter) await listed();
    const links = [...byId("keys").querySelectorAll("a")];
    const stops = [filter, ...links];
    const place = stops.findIndex((stop) => stop === document.activeElement);
    if (step) return stops[place + step]?.focus();
    const exact = [filter.value, filter.value.trim()].flatMap((key) => links.filter((link) => link.title === key));
    (links[place - 1] ?? exact[0] ?? links.find((link) => link.hasAttribute("data-key")))?.click();
  });
}
