// Shortcuts. Everything works with Tab and Enter as well.

import { h } from "../core/dom.js";
import { go, link } from "../core/route.js";
import { openDialog } from "./dialog.js";
import { facts } from "./parts.js";

/** @param {string} selector */
const all = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);

/** @type {[keys: string, does: string, run: (key: string) => void][]} */
const SHORTCUTS = [
  ["/", "Search for an event or a key", () => all("#search")[0]?.focus()],
  ["p", "All pipelines", () => go(link([]))],
  ["12345", "A pipeline's tabs", (key) => all(".tabs a")[Number(key) - 1]?.click()],
  ["jk", "The next row, or the one before", (key) => moveInRows(key === "j" ? 1 : -1)],
  ["x", "Select the row", () => all("tbody tr:focus-within [type=checkbox]")[0]?.click()],
  ["?", "This list", showShortcuts],
];

export function listenForShortcuts() {
  addEventListener("keydown", (event) => {
    const isElsewhere = all("dialog, input:focus:not([type=checkbox], [type=radio])").length > 0;
    if (event.key === "Escape") all("#search")[0]?.blur();
    if (isElsewhere || event.ctrlKey || event.metaKey || event.altKey) return;
    const shortcut = SHORTCUTS.find(([keys]) => [...keys].includes(event.key));
    if (!shortcut) return;
    event.preventDefault();
    shortcut[2](event.key);
  });
}

export function showShortcuts() {
  openDialog("Keyboard", ({ close }) => [
    facts(...SHORTCUTS.map(([keys, does]) => /** @type {[string, Node[]]} */ ([does, [...keys].map(keyCap)]))),
    h("footer", null, h("button.button", { click: close }, "Close")),
  ]);
}

/** @param {string} key */
export const keyCap = (key) => h("kbd", null, key);

/** @param {number} step */
function moveInRows(step) {
  const rows = all("main tbody tr:has(a)");
  const [focused = -1, chosen = -1] = [":focus-within", ":has([aria-current])"].map((selector) =>
    rows.findIndex((row) => row.matches(selector)),
  );
  const at = focused < 0 ? chosen : focused;
  rows[Math.max(0, at + step)]?.querySelector("a")?.focus();
}
