// Shows a body, a state or a detail: indented if it is JSON, and otherwise as it is.

import { h } from "../core/dom.js";
import { layOut } from "../core/json.js";

/** Longer text is not indented or coloured, which would take a node for each token. */
const LONGEST = 100_000;

/** @param {string} text @param {string} [against] Its counterpart. Lines that are not in that are marked. */
export function code(text, against) {
  const theirs = new Set(linesOf(against ?? "").map(plain));
  const lines = linesOf(text).map((line) =>
    h(
      against == null || theirs.has(plain(line)) ? "div" : "div.differs",
      null,
      line.map((token) => (token.kind === "mark" ? token.text : h(`span.${token.kind}`, null, token.text))),
    ),
  );
  return h("div.code", { tabindex: 0 }, lines);
}

/** @param {{ text: string }[]} line */
const plain = (line) =>
  line
    .map((token) => token.text)
    .join("")
    .replace(/,$/, "");

/** @param {string} text */
function linesOf(text) {
  const tokens = text.length <= LONGEST && layOut(text);
  if (!tokens) return [[{ kind: "mark", text }]];
  /** @type {{ kind: string, text: string }[][]} */
  const lines = [[]];
  for (const token of tokens) {
    token.text.split("\n").forEach((part, index) => {
      if (index) lines.push([]);
      lines.at(-1)?.push({ kind: token.kind, text: part });
    });
  }
  return lines;
}
