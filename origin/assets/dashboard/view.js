// Building elements and writing numbers. Text only ever becomes text nodes.

/** @type {(selector: string, root?: ParentNode) => HTMLElement} */
export const find = (selector, root = document) => /** @type {HTMLElement} */ (root.querySelector(selector));

/** @type {(tag: string, className: string, ...children: (Node | string)[]) => HTMLElement} */
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** Stands for a value that is unknown, which is not the same as 0. */
const UNKNOWN = "–";

/** @type {(options: Intl.NumberFormatOptions) => (value: number) => string} */
function formatter(options) {
  const { format } = new Intl.NumberFormat("en", options);
  return (value) => (Number.isFinite(value) ? format(value) : UNKNOWN);
}

export const whole = formatter({ maximumFractionDigits: 0 });
export const short = formatter({ notation: "compact", maximumFractionDigits: 1 });
export const percent = formatter({ style: "percent", maximumFractionDigits: 1 });

/** @type {(ms: number) => string} */
export function duration(ms) {
  if (Number.isNaN(ms)) return UNKNOWN;
  if (ms < 1_000) return `${whole(ms)} ms`;
  if (ms < 120_000) return `${whole(ms / 1_000)} s`;
  return ms < 7_200_000 ? `${whole(ms / 60_000)} min` : `${whole(ms / 3_600_000)} h`;
}

/** @type {(values: number[]) => number} */
export const sum = (values) => values.reduce((total, value) => total + value, 0);
