// Builds nodes, and keeps the page in step with them. A string can only ever become a text node or an attribute.

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {{ [index: number]: Child, length: number, flat: unknown }} Children */
/** @typedef {(event: any) => unknown} Handler */
/** @typedef {Record<string, string | number | boolean | null | undefined | Handler>} Attributes */

const SVG_TAGS = new Set(["svg", "path", "line", "rect"]);
/** Characters that cannot be seen, or that reorder those around them. */
const UNSEEN = /(?![\n\t])[\p{Cc}\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]/gu;

/** @type {WeakMap<Node, Record<string, Handler>>} */
const handlers = new WeakMap();

/**
 * An element, as in `h("a.button", { href }, "Open")`. An attribute that is a function handles the event that it
 * names. A handler may outlive this node (see `patch`), so it finds its element in the event.
 * @param {string} selector A tag and its classes.
 * @param {Attributes | null} [attributes]
 * @param {Child[]} children
 * @returns {HTMLElement}
 */
export function h(selector, attributes, ...children) {
  const [tag = "", ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  /** @type {Record<string, Handler>} */
  const events = {};
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") events[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.classList.add(...classes);
  listen(element, events);
  element.append(...nodes(children));
  return /** @type {HTMLElement} */ (element);
}

/**
 * Makes the children of `parent` look like these, changing as little as it can, so that a live page keeps its focus,
 * selection, scrolling and half-typed text. A node whose `data-key` differs is replaced whole.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, children) {
  const [olds, news] = [[...parent.childNodes], nodes(children)];
  news.forEach((fresh, index) => {
    const old = olds[index];
    if (!old) parent.append(fresh);
    else if (old.nodeName !== fresh.nodeName || keyOf(old) !== keyOf(fresh)) old.replaceWith(fresh);
    else if (old instanceof Element && fresh instanceof Element) update(old, fresh);
    else if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  });
  olds.slice(news.length).forEach((old) => old.remove());
}

/** @param {Element} old @param {Element} fresh */
function update(old, fresh) {
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old instanceof HTMLInputElement) old.checked = fresh.hasAttribute("checked");
  listen(old, handlers.get(fresh) ?? {});
  patch(old, [...fresh.childNodes]);
}

/** @param {Element} element @param {Record<string, Handler>} events */
function listen(element, events) {
  for (const [type, handler] of Object.entries(handlers.get(element) ?? {})) element.removeEventListener(type, handler);
  for (const [type, handler] of Object.entries(events)) element.addEventListener(type, handler);
  handlers.set(element, events);
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/**
 * A child that is absent leaves a comment, so that its siblings keep their places when it comes and goes.
 * @param {Child[]} children
 * @returns {Node[]}
 */
function nodes(children) {
  return children.flatMap((child) => {
    if (Array.isArray(child)) return nodes(child);
    if (child instanceof Node) return child;
    if (child == null || child === false) return new Comment();
    return new Text(String(child).replace(UNSEEN, (unseen) => `\\u{${unseen.charCodeAt(0).toString(16)}}`));
  });
}

/**
 * The fields of a form that is being submitted. The browser itself sends nothing.
 * @param {SubmitEvent} event
 * @returns {Record<string, string>}
 */
export function submitted(event) {
  event.preventDefault();
  const fields = new FormData(/** @type {HTMLFormElement} */ (event.target));
  return Object.fromEntries([...fields].map(([name, value]) => [name, String(value)]));
}
