// Line charts of a pipeline's samples. The plot stretches to its box, so its labels are text beside it.

/** @import { Format } from "../core/format.js" */
/** @import { Sample } from "../core/history.js" */
import { h } from "../core/dom.js";
import { clock } from "../core/format.js";
import { redraw } from "../core/screen.js";

/** @typedef {Exclude<keyof Sample, "at" | "appliedByHost">} Field */
/** @typedef {[label: string, field: Field, colour: "first" | "second" | "third" | "fault"]} Series */

const SHORTEST_SPAN = 60_000;
/** A line is broken over a longer silence. */
const GAP = 10_000;
const BOX = { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" };

/** The time that is pointed at, which all charts share. @type {number | undefined} */
let cursor;

/**
 * @param {string} title
 * @param {Sample[]} samples
 * @param {Series[]} series
 * @param {{ value: Format, axis: Format, least: number }} scale `least` keeps a flat line from filling the chart.
 */
export function chart(title, samples, series, { value, axis, least }) {
  const top = roundUp(Math.max(least, ...series.flatMap(([, field]) => samples.map((sample) => sample[field] ?? 0))));
  // A red line along the floor would say "failures" when there are none.
  const drawn = series.filter(([, field], index) => index === 0 || samples.some((sample) => sample[field]));
  const { from, to, x } = timeAxis(samples);
  const pointed = cursor == null ? undefined : nearest(samples, cursor);
  const shown = pointed ?? samples.at(-1);

  /** @param {number | undefined} time */
  const point = (time) => {
    cursor = time;
    redraw();
  };
  const plot = h(
    "div.plot",
    {
      tabindex: 0,
      role: "img",
      "aria-label": `${title}. The arrow keys move through time.`,
      pointermove: (event) => {
        const box = event.currentTarget.getBoundingClientRect();
        point(from + ((event.clientX - box.left) / box.width) * (to - from));
      },
      keydown: ({ key }) => {
        const step = Number(key === "ArrowRight") - Number(key === "ArrowLeft");
        if (step && shown) point((samples[samples.indexOf(shown) + step] ?? shown).at);
      },
      pointerleave: () => point(undefined),
      blur: () => point(undefined),
    },
    h(
      "svg",
      BOX,
      [0, 50, 100].map(gridLine),
      drawn.map(([, field, colour], index) => trace(samples, field, top, colour, index === 0)).reverse(),
      pointed && h("line.cursor", { x1: x(pointed.at), x2: x(pointed.at), y1: 0, y2: 100 }),
    ),
  );
  const legend = series.map(([label, field, colour]) =>
    h("li", null, h(`span.${colour}`, null, label), h("b", null, value(shown?.[field]))),
  );
  return h(
    "section.card.chart",
    null,
    h("header", null, h("h2", null, title), h("div.aside", null, pointed && `${clock(pointed.at)} UTC`)),
    h("ul.legend", null, legend),
    h("div.frame", null, labels("y", [top, top / 2, 0].map(axis)), plot, labels("x", [from, to].map(clock))),
  );
}

/** @param {Sample[]} samples @param {Field} field @param {number} least */
export function sparkline(samples, field, least) {
  const recent = samples.slice(-60);
  const top = Math.max(least, ...recent.map((sample) => sample[field] ?? 0));
  return h("svg.spark", BOX, gridLine(100), trace(recent, field, top, "first", true));
}

/** @param {number} y */
const gridLine = (y) => h("line.grid", { x1: 0, x2: 100, y1: y, y2: y });

/** @param {string} axis @param {string[]} texts */
const labels = (axis, texts) =>
  h(
    `div.${axis}`,
    { "aria-hidden": "true" },
    texts.map((text) => h("span", null, text)),
  );

/** @param {Sample[]} samples @param {Field} field @param {number} top @param {string} colour @param {boolean} isFilled */
function trace(samples, field, top, colour, isFilled) {
  const { x } = timeAxis(samples);
  /** @type {[string, string][][]} */
  const runs = [];
  let last = -Infinity;
  for (const { at, [field]: value } of samples) {
    if (value == null) continue;
    if (at - last > GAP) runs.push([]);
    runs.at(-1)?.push([x(at), (100 - (100 * value) / top).toFixed(2)]);
    last = at;
  }
  // The step of no length draws a lone sample as a dot.
  const line = runs.map((run) => `M${run.join("L")}h0`).join("");
  const area = runs.map((run) => `M${run[0]?.[0]},100L${run.join("L")}V100Z`).join("");
  return [isFilled && h(`path.area.${colour}`, { d: area }), h(`path.line.${colour}`, { d: line })];
}

/** @param {Sample[]} samples */
function timeAxis(samples) {
  const to = samples.at(-1)?.at ?? Date.now();
  const from = Math.min(samples[0]?.at ?? to, to - SHORTEST_SPAN);
  return { from, to, x: (/** @type {number} */ at) => ((100 * (at - from)) / (to - from)).toFixed(2) };
}

/** @param {Sample[]} samples @param {number} time */
const nearest = (samples, time) => samples.toSorted((a, b) => Math.abs(a.at - time) - Math.abs(b.at - time))[0];

/** To a number whose half is round too. @param {number} value */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}
