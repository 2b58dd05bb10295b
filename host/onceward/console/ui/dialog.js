// Modal dialogs, and the short messages that follow them.

/** @import { Child } from "../core/dom.js" */
/** @import { Tone } from "../core/types.js" */
import { h, patch } from "../core/dom.js";

const TOAST_LIFE = 8000;

/**
 * Opens a dialog. The browser keeps the focus in it, closes it on Escape, and gives the focus back.
 * @param {string} title
 * @param {(controls: { close: () => void, redraw: () => void }) => Child} view
 * @param {() => boolean} [isBusy] While it is, Escape does nothing.
 */
export function openDialog(title, view, isBusy) {
  const dialog = document.createElement("dialog");
  const close = () => dialog.close();
  const redraw = () => patch(dialog, [h("h2", null, title), view({ close, redraw })]);
  dialog.ariaLabel = title;
  dialog.addEventListener("cancel", (event) => isBusy?.() && event.preventDefault());
  dialog.addEventListener("close", () => dialog.remove());
  redraw();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** @param {Child} message @param {Tone} tone */
export function toast(message, tone) {
  const element = h(`div.toast.${tone}`, null, message);
  document.getElementById("toasts")?.append(element);
  setTimeout(() => element.remove(), TOAST_LIFE);
}
