// Making elements, and the wording of numbers and times. Text only ever enters the page as text nodes.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const quiet = (...children) => html("span", { class: "quiet" }, children);
const lines = (items) => items.length > 0 && html("ul", {}, items.map((item) => html("li", {}, item)));

const whole = new Intl.NumberFormat("en").format;
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const byKind = (counts) => Object.entries(counts).map(([kind, count]) => `${kind} (${whole(count)})`);
const sum = (items, number) => items.reduce((total, item) => total + number(item), 0);

function tally(words) {
  const counts = new Map();
  for (const word of words) counts.set(word, (counts.get(word) ?? 0) + 1);
  return [...counts];
}

function figure(value, digits = 4) {
  if (value === null) return "not finite";
  const size = Math.abs(value);
  return size && (size < 1e-3 || size >= 1e6) ? value.toExponential(digits - 2) : String(Number(value.toPrecision(digits)));
}

// The Swedish form is the ISO one.
const dates = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "short" });
const date = (seconds) => (seconds === null ? "" : Math.abs(seconds) < 8e12 ? dates.format(seconds * 1000) : `${seconds}`);

function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Number((seconds / size).toFixed(1))} ${unit}`;
}
