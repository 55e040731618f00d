// Building the page. Text only ever goes in as text, never as markup.

export const $ = (selector) => document.querySelector(selector);

/** h("p.quiet", {properties}, ...children). A child that is false or null is left out. */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const shown = new WeakMap();

/** Rebuilds only when `data` has changed, so that the keyboard's focus is not lost. */
export function update(element, data, build) {
  const key = JSON.stringify(data);
  if (shown.get(element) === key) return;
  shown.set(element, key);
  fill(element, build());
}

export const section = (title, ...children) => h("section", h("h2", title), children);

export function table(headings, rows) {
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        headings.map((text) => h("th", text)),
      ),
    ),
    h("tbody", rows),
  );
}

export const cells = (...contents) => contents.map((content) => h("td", content));
export const when = (time) => `${time.slice(0, 10)} ${time.slice(11, 19)} UTC`;
export const short = (value, digits = 5) => String(Number(value.toPrecision(digits)));
export const unitOf = (unit) => unit.replace(/^um$/, "µm");

export function duration(seconds) {
  if (seconds < 90) return `${Math.ceil(seconds)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800
    ? `${Math.round(seconds / 3600)} h`
    : `${Math.round(seconds / 86400)} days`;
}

const MARKS = { good: "✓", doubtful: "!", refused: "✕", failed: "✕", aborted: "■" };

export const marked = (outcome) => `${MARKS[outcome] ?? "…"} ${outcome}`;
export const isFinal = (status) => ["done", "aborted", "failed"].includes(status.state);
