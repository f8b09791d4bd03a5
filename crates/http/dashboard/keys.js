// The list of keys. Only a screenful is drawn, however many there are.

/** @import { Parameters } from "./wire.js" */
/** @typedef {{ name: string, arms: number, pulls: number }} Listed */
import { byId, html, input, name, render } from "./dom.js";
import { count, counted } from "./format.js";

const SHOWN = 50;

/** @type {(parameters: Parameters) => Listed[]} the busiest first */
export function listKeys({ keys }) {
  const listed = Object.entries(keys).map(([name, key]) => {
    const arms = Object.values(key.arms);
    return { name, arms: arms.length, pulls: arms.reduce((sum, arm) => sum + arm.pulls, 0) };
  });
  return listed.sort((one, other) => other.pulls - one.pulls);
}

/** @type {(key: string) => string} */
export const linkTo = (key) => `#${new URLSearchParams({ key })}`;

/** The key that the address names. */
export const linkedKey = () => new URLSearchParams(location.hash.slice(1)).get("key");

/** @type {(keys: Listed[], selected: string) => void} */
export function renderKeys(keys, selected) {
  const typed = input("filter").value;
  const matches = keys.filter((key) => key.name.toLowerCase().includes(typed.toLowerCase()));
  // An exact name must be within reach even when busier keys contain it.
  matches.sort((one, other) => Number(other.name === typed) - Number(one.name === typed));
  const shown = matches.slice(0, SHOWN);
  // A list that is whole goes by name, and so holds still.
  if (matches.length <= SHOWN) shown.sort((one, other) => one.name.localeCompare(other.name, "en", { numeric: true }));
  // The list is one stop for Tab; the arrow keys move within it.
  const tabStop = shown.find((key) => key.name === selected) ?? shown[0];
  const item = (/** @type {Listed} */ key) => {
    const link = html(
      "a",
      { href: linkTo(key.name), "aria-current": key.name === selected && "true", tabindex: key === tabStop ? 0 : -1 },
      name(key.name),
      html("small", {}, `${counted(key.arms, "arm")} · ${counted(key.pulls, "pull")}`),
    );
    return html("li", {}, link);
  };
  render(byId("keys"), ...shown.map(item));
  const cut = matches.length > SHOWN && `The ${SHOWN} busiest of ${count(matches.length)}. Type to narrow them.`;
  render(byId("keys-note"), matches.length ? cut : "No key matches.");
}

/** `/` finds, the arrow keys move through the list, and Enter opens the first match. */
export function enableKeyboard() {
  const filter = input("filter");
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    filter.focus();
    filter.select();
  });
  filter.closest("nav")?.addEventListener("keydown", (event) => {
    const links = [...byId("keys").querySelectorAll("a")];
    if (event.key === "Enter" && event.target === filter) {
      (links.find((link) => link.hash === linkTo(filter.value)) ?? links[0])?.click();
    } else if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      event.preventDefault();
      const stops = [filter, ...links];
      stops[stops.findIndex((stop) => stop === event.target) + (event.key === "ArrowDown" ? 1 : -1)]?.focus();
    }
  });
}
