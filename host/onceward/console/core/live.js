// Data that keeps itself fresh.

import { Problem } from "./api.js";
import { redraw } from "./screen.js";

const INTERVAL = 2000;

/** @type {Set<Live<unknown>>} */
const all = new Set();

/** After a change, so that its result shows at once. */
export const refreshAll = () => all.forEach((live) => live.refresh());

/** @template T */
export class Live {
  /** The last that was read. It stays when a later read fails. @type {T | undefined} */
  value;
  /** @type {Problem | undefined} */
  problem;
  #read;
  #isForPage;
  #turn = 0;
  #timer = 0;

  /**
   * @param {() => Promise<T>} read
   * @param {AbortSignal} [until] Marks data that is for one page, which also rests while the tab is hidden.
   */
  constructor(read, until) {
    this.#read = read;
    this.#isForPage = until != null;
    all.add(this);
    until?.addEventListener("abort", () => {
      all.delete(this);
      clearTimeout(this.#timer);
      this.#turn++;
    });
    this.refresh();
  }

  async refresh() {
    clearTimeout(this.#timer);
    const turn = ++this.#turn;
    const outcome = await this.#read().then(
      (value) => ({ value, problem: undefined }),
      (error) => ({ problem: Problem.from(error) }),
    );
    // A newer read has begun, or the page was left.
    if (turn !== this.#turn) return;
    Object.assign(this, outcome);
    this.#wait();
    redraw();
  }

  #wait() {
    this.#timer = setTimeout(() => (this.#isForPage && document.hidden ? this.#wait() : this.refresh()), INTERVAL);
  }
}
