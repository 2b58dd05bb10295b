// Which event runs when, in a test.

import { DELETE, type Instance, type Trigger } from "../handler.ts";
import { NotYet, Reject, Retry, Skip } from "../stop.ts";
import type { Attempt, FakeHost } from "./host.ts";

/** Turns a timer that sets itself again for the same moment into a failure, where it would hang the test. */
const MOST_TIMERS_AT_ONCE = 100_000;

/** What became of an event. It is `behind` if an earlier event of its key awaits a retry. */
export interface Outcome {
  status: "applied" | "skipped" | "retry" | "not-yet" | "rejected" | "behind";
  code?: string;
  reason?: string;
}

export interface DeadLetter {
  key: string;
  code: string;
  reason: string;
}

interface Item extends Attempt {
  trigger: Trigger;
  at: number;
  wait?: "retry" | "not-yet";
}

export class Pipeline {
  readonly #host: FakeHost;
  readonly #start: () => Instance;
  #instance: Instance | undefined;
  #delivered = 0;
  /** The unfinished items of all keys, in the order of their arrival. */
  readonly inbox: Item[] = [];
  readonly deadLetters: DeadLetter[] = [];

  constructor(host: FakeHost, start: () => Instance) {
    this.#host = host;
    this.#start = start;
  }

  start(): Instance {
    return (this.#instance ??= this.#start());
  }

  deliver(key: string, trigger: Trigger, at: number, headers: Attempt["headers"] = {}): Outcome {
    const item = { key, trigger, at, headers, eventId: `event-${++this.#delivered}`, attempts: 0 };
    const isHeld = holds(this.inbox, key);
    this.inbox.push(item);
    const outcome: Outcome = isHeld ? { status: "behind" } : this.#run(item);
    this.settle();
    return outcome;
  }

  advance(to: number): void {
    const [host, from] = [this.#host, this.#host.clock];
    host.clock = to;
    for (const item of this.inbox) if (item.wait === "retry") item.wait = undefined;
    this.settle();

    host.clock = from;
    for (let atOnce = 0; ;) {
      // A held key's timers stay set, since the event that holds it may yet cancel them.
      const due = host.timers.filter(({ key, at }) => at <= to && !holds(this.inbox, key));
      const [timer] = due.sort((one, other) => one.at - other.at);
      if (!timer) break;
      atOnce = timer.at > host.clock ? 0 : atOnce + 1;
      if (atOnce > MOST_TIMERS_AT_ONCE)
        throw new Error(`timer "${timer.name}" keeps being set for a time that has come`);
      host.clock = Math.max(host.clock, timer.at);
      host.timers = host.timers.filter((each) => each !== timer);
      this.deliver(timer.key, timer.name, timer.at);
    }
    host.clock = to;
  }

  wake(key: string): void {
    for (const item of this.inbox) if (item.key === key && item.wait === "not-yet") item.wait = undefined;
  }

  settle(): void {
    const isReady = ({ key, wait }: Item, index: number) => !wait && !holds(this.inbox.slice(0, index), key);
    for (let item; (item = this.inbox.find(isReady));) this.#run(item);
  }

  #run(item: Item): Outcome {
    const [host, instance] = [this.#host, this.start()];
    item.attempts += 1;
    host.begin(item);
    try {
      const change = instance(item.trigger, item.at, host.states.get(item.key));
      if (change !== undefined) host.stage(item.key, change === DELETE ? undefined : change);
      for (const key of host.commit()) this.wake(key);
      return { status: "applied" };
    } catch (stop) {
      if (stop instanceof Skip) return { status: "skipped" };
      if (stop instanceof Reject) {
        this.deadLetters.push({ key: item.key, code: stop.code, reason: stop.message });
        return { status: "rejected", code: stop.code, reason: stop.message };
      }
      if (!(stop instanceof Retry || stop instanceof NotYet)) throw stop;
      item.wait = stop instanceof Retry ? "retry" : "not-yet";
      return { status: item.wait, reason: stop.message };
    } finally {
      if (!item.wait) this.inbox.splice(this.inbox.indexOf(item), 1);
    }
  }
}

function holds(items: Item[], key: string): boolean {
  return items.some((item) => item.key === key && item.wait === "retry");
}
