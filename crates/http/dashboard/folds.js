// Long lists that show only a few items until they are asked for all.

import { html, onClick } from "./dom.js";
import { counted } from "./format.js";

/** @type {Set<string>} */
const unfolded = new Set();

/**
 * The items to show of the list `id`, and a button if some can be hidden.
 * @type {<Item>(id: string, items: Item[], noun: string, isKept: (item: Item, place: number) => boolean)
 *   => [Item[], Element | false]}
 */
export function folded(id, items, noun, isKept) {
  const [kept, isUnfolded] = [items.filter(isKept), unfolded.has(id)];
  const text = isUnfolded ? "Show fewer" : `Show all ${counted(items.length, noun)}`;
  const button = html("button", { class: "quiet", "data-fold": id, "aria-expanded": String(isUnfolded) }, text);
  return [isUnfolded ? items : kept, kept.length < items.length && button];
}

/** @param {() => void} redraw */
export function enableFolds(redraw) {
  onClick("data-fold", (id) => {
    if (!unfolded.delete(id)) unfolded.add(id);
    redraw();
  });
}
