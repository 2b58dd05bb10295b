// Users' JSON. A JavaScript number holds 53 bits and an amount or an id may need 64, so none goes through one.

const TOKEN = /"(?:[^"\\]+|\\.)*"|[{[]\s*[}\]]|[{}[\],:]|[^\s"{}[\],:]+/g;
/** Past this depth there is no more indenting, so that a small body cannot make a huge page. */
const DEEPEST = 20;

/**
 * As `JSON.parse`, but a number that would lose or change a digit is kept as its text, for `JSON.stringify` to give back.
 * @param {string} text
 */
export function parseExactly(text) {
  // TypeScript does not know the reviver's source text or `rawJSON` yet.
  const json = /** @type {any} */ (JSON);
  /** @type {(key: string, value: unknown, context: { source?: string }) => unknown} */
  const keep = (_, value, { source }) =>
    typeof value === "number" && String(value) !== source ? json.rawJSON(source) : value;
  return json.parse(text, keep);
}

/**
 * The text's own tokens, indented, with a kind for each. Null if it is not JSON.
 * @param {string} text
 * @returns {{ kind: "name" | "string" | "literal" | "mark", text: string }[] | null}
 */
export function layOut(text) {
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, DEEPEST))}`;
  return [...(text.match(TOKEN) ?? [])].map((token, index, tokens) => {
    if (token.startsWith('"')) return { kind: tokens[index + 1] === ":" ? "name" : "string", text: token };
    if (/^[-\w]/.test(token)) return { kind: "literal", text: token };
    const [opens, closes] = [token === "{" || token === "[", token === "}" || token === "]"];
    depth += Number(opens) - Number(closes);
    if (closes) return { kind: "mark", text: line() + token };
    return { kind: "mark", text: token + (opens || token === "," ? line() : token === ":" ? " " : "") };
  });
}
