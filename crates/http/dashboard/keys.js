// The list of keys. Only a screenful is drawn, however many there are.

/** @import { KeySummary, Overview } from "./wire.js" */
import { byId, html, input, name, render } from "./dom.js";
import { count, counted } from "./format.js";

/** @type {(key: string) => string} */
export const linkTo = (key) => `#${new URLSearchParams({ key })}`;

/** The key that the address names. */
export const linkedKey = () => new URLSearchParams(location.hash.slice(1)).get("key");

/** @type {(found: Overview, selected: string) => void} */
export function renderKeys({ keys, matching_keys: matching }, selected) {
  const isCut = keys.length < matching;
  // A list that is whole goes by name, and so holds still.
  const shown = isCut
    ? keys
    : [...keys].sort((one, other) => one.key.localeCompare(other.key, "en", { numeric: true }));
  // The list is one stop for Tab; the arrow keys move within it.
  const tabStop = shown.find(({ key }) => key === selected) ?? shown[0];
  const item = (/** @type {KeySummary} */ { key, arms, pulls }) => {
    const link = html(
      "a",
      { href: linkTo(key), "aria-current": key === selected && "true", tabindex: key === tabStop.key ? 0 : -1 },
      name(key),
      html("small", {}, `${counted(arms, "arm")} · ${counted(pulls, "pull")}`),
    );
    return html("li", {}, link);
  };
  render(byId("keys"), ...shown.map(item));
  const cut = isCut && `The ${keys.length} busiest of ${count(matching)}. Type to narrow them.`;
  render(byId("keys-note"), matching ? cut : "No key matches.");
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
    if (step) stops[place + step]?.focus();
    else (links[place - 1] ?? links.find((link) => link.hash === linkTo(filter.value)) ?? links[0])?.click();
  });
}
