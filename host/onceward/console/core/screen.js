// The whole page is one function of the state. Whoever changes the state asks for a redraw.

/** @import { Child } from "./dom.js" */
import { patch } from "./dom.js";

/** @type {() => Child} */
let view = () => null;
let isDue = false;

/** @param {() => Child} next */
export function show(next) {
  view = next;
  draw();
}

export function redraw() {
  if (!isDue) queueMicrotask(draw);
  isDue = true;
}

function draw() {
  isDue = false;
  patch(/** @type {Element} */ (document.getElementById("app")), [view()]);
}
