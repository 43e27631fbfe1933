// Building elements. Text only ever becomes text nodes, so a user's names cannot become markup.

const SVG_TAGS = new Set(["svg", "path", "rect"]);

export function element(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else if (value !== null) node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child !== null));
  return node;
}

/** The elements below `root` that the template marks with data-part, by that name. */
export function parts(root) {
  return Object.fromEntries([...root.querySelectorAll("[data-part]")].map((node) => [node.dataset.part, node]));
}

/** To three figures unless `decimals` are given, and with an exponent only for what is all but zero. */
export function number(value, signed = false, decimals = Math.abs(value) >= 100 ? 0 : null) {
  if (!Number.isFinite(value)) return "";
  const notation = decimals === null && value !== 0 && Math.abs(value) < 1e-5 ? "scientific" : "standard";
  const digits =
    decimals === null
      ? { maximumSignificantDigits: 3 }
      : { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  const signDisplay = signed ? "exceptZero" : "auto";
  return (value + 0)
    .toLocaleString("en", { ...digits, notation, signDisplay })
    .replace("E", "e")
    .replaceAll("-", "−");
}

export const range = (start, stop) => Array.from({ length: stop - start }, (_, i) => start + i);
export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

/** About `count` round whole numbers from `low` to `high`. */
export function ticks(low, high, count) {
  const rough = Math.max(1, (high - low) / count);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  return range(Math.ceil(low / step), Math.ceil(high / step)).map((i) => i * step);
}
