// Builds the page from nodes, never from markup, so that a name can only ever be text.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | false>} Attributes */
/** @typedef {(tag: string, attributes?: Attributes, ...children: Child[]) => Element} Builder */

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

/**
 * Makes `children` the content of `parent`, changing only what differs: a refresh keeps focus and selected text.
 * @type {(parent: Element, ...children: Child[]) => void}
 */
export function render(parent, ...children) {
  const wanted = nodes(children);
  wanted.forEach((node, index) => {
    const present = parent.childNodes[index];
    if (!present) parent.append(node);
    else if (present.nodeName !== node.nodeName) present.replaceWith(node);
    else if (present instanceof Element && node instanceof Element) patch(present, node);
    else if (present.nodeValue !== node.nodeValue) present.nodeValue = node.nodeValue;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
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

/** A key, arm or id, isolated so that right-to-left text cannot reorder its neighbours. */
export const name = (/** @type {string} */ text) => html("bdi", { class: "name" }, text);

/** @type {(fraction: number, className: string) => Element} */
export const bar = (fraction, className) =>
  svg(
    "svg",
    { class: `bar ${className}`, "aria-hidden": "true" },
    svg("rect", { width: `${100 * Math.min(fraction, 1)}%`, height: "100%" }),
  );

/**
 * A table that becomes a stack of labelled cards on a narrow screen. A row's first cell is its heading.
 * @type {(className: string, columns: [title: string, hint?: string][], rows: Child[][]) => Element}
 */
export function table(className, columns, rows) {
  const titles = columns.map(([title, hint]) => html("th", { scope: "col", title: hint ?? false }, title));
  const cell = (/** @type {Child} */ content, /** @type {number} */ index) =>
    index ? html("td", { "data-label": columns[index][0] }, content) : html("th", { scope: "row" }, content);
  return html(
    "table",
    { class: className },
    html("thead", {}, html("tr", {}, ...titles)),
    html("tbody", {}, ...rows.map((row) => html("tr", {}, ...row.map(cell)))),
  );
}
