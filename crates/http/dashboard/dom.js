// Builds the page from nodes, never from markup, so that a name can only ever be text.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | false>} Attributes */
/** @typedef {(tag: string, attributes?: Attributes, ...children: Child[]) => Element} Builder */
/** @typedef {[title: string, value: string, note: string, className?: string]} Tile */
import { linkTo } from "./address.js";

/** @type {(children: Child[]) => Node[]} */
const nodes = (children) => children.flatMap((child) => (typeof child === "string" ? new Text(child) : child || []));

/** @type {(namespace: string) => Builder} */
function builder(namespace) {
  return (tag, attributes = {}, ...children) => {
    const element = document.createElementNS(namespace, tag);
    for (const [name, value] of Object.entries(attributes)) {
      if (value !== false) element.setAttribute(name, String(value));
    }
    element.append(...nodes(children));
    return element;
  };
}

export const html = builder("http://www.w3.org/1999/xhtml");
export const svg = builder("http://www.w3.org/2000/svg");

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(id: string) => HTMLInputElement} */
export const input = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** @type {(attribute: string, act: (value: string) => void) => void} for elements that have it, now or later */
export function onClick(attribute, act) {
  document.addEventListener("click", ({ target }) => {
    const value = target instanceof Element && target.closest(`[${attribute}]`)?.getAttribute(attribute);
    if (value) act(value);
  });
}

/** @type {(node: Node) => string | null} */
const idOf = (node) => (node instanceof Element ? node.getAttribute("data-id") : null);

/**
 * Makes `children` the content of `parent`, changing only what differs: a refresh keeps focus and selected text.
 * An element with a `data-id` only ever stands for that id, so the focus stays with it when a list is reordered.
 * @type {(parent: Element, ...children: Child[]) => void}
 */
export function render(parent, ...children) {
  const [wanted, focused] = [nodes(children), document.activeElement];
  wanted.forEach((node, index) => {
    const isAlike = (/** @type {Node} */ other) => other.nodeName === node.nodeName && idOf(other) === idOf(node);
    const next = parent.childNodes[index] ?? null;
    const present = next && isAlike(next) ? next : [...parent.childNodes].slice(index).find(isAlike);
    if (present !== next) parent.insertBefore(present ?? node, next);
    if (present instanceof Element && node instanceof Element) patch(present, node);
    else if (present && present.nodeValue !== node.nodeValue) present.nodeValue = node.nodeValue;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
  // An element that was moved has lost the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @type {(present: Element, wanted: Element) => void} */
function patch(present, wanted) {
  for (const name of present.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) present.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (present.getAttribute(name) !== value) present.setAttribute(name, value);
  }
  render(present, ...wanted.childNodes);
}

/**
 * A key, arm or id, isolated so that right-to-left text cannot reorder its neighbours. It wraps between its words.
 * @type {(text: string) => Element}
 */
export const name = (text) =>
  html(
    "bdi",
    { class: "name" },
    ...text.split(/(?<=[/_:@])/).flatMap((word, place) => [place > 0 && html("wbr"), word]),
  );

/** @type {(key: string) => Element} */
export const keyLink = (key) => html("a", { href: linkTo(key) }, name(key));

/** @type {(...content: Child[]) => Element} */
export const muted = (...content) => html("p", { class: "muted" }, ...content);

/** @type {(content: Child, note: string | false) => Element} */
export const noted = (content, note) => html("span", { class: "noted" }, content, note && html("small", {}, note));

/** @type {(id: string, title: string, ...content: Child[]) => Element} */
export const card = (id, title, ...content) =>
  html("div", { id, class: "card stack" }, html("h3", {}, title), ...content);

/** @type {(all: Tile[]) => Element} headline figures */
export function tiles(all) {
  const tile = (/** @type {Tile} */ [title, value, note, className]) =>
    html(
      "div",
      {},
      html("dt", {}, title),
      html("dd", {}, html("b", { class: className ?? false }, value), html("small", {}, note)),
    );
  return html("dl", { class: "tiles" }, ...all.map(tile));
}

/** @type {(fraction: number, className: string) => Element} */
export const bar = (fraction, className) =>
  svg(
    "svg",
    { class: `bar ${className}`, "aria-hidden": "true" },
    svg("rect", { width: `${100 * Math.min(fraction, 1)}%`, height: "100%" }),
  );

/**
 * A table that becomes a stack of labelled cards on a narrow screen. A row's first cell is its heading.
 * @type {(className: string, columns: [title: string, hint?: string][], rows: Child[][], ids?: string[]) => Element}
 */
export function table(className, columns, rows, ids = []) {
  const titles = columns.map(([title, hint]) => html("th", { scope: "col", title: hint ?? false }, title));
  const cell = (/** @type {Child} */ content, /** @type {number} */ index) =>
    index ? html("td", { "data-label": columns[index][0] }, content) : html("th", { scope: "row" }, content);
  return html(
    "table",
    { class: className },
    html("thead", {}, html("tr", {}, ...titles)),
    html("tbody", {}, ...rows.map((row, place) => html("tr", { "data-id": ids[place] ?? false }, ...row.map(cell)))),
  );
}
