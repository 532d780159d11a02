// Building elements and writing numbers. Text only ever becomes text nodes.

/** @type {(selector: string, root?: ParentNode) => HTMLElement} */
export const find = (selector, root = document) => /** @type {HTMLElement} */ (root.querySelector(selector));

/** @type {(selector: string) => HTMLElement[]} */
export const findAll = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);

/** An input or a select. @type {(selector: string) => HTMLInputElement} */
export const input = (selector) => /** @type {HTMLInputElement} */ (find(selector));

/** Leaves the same text alone, which a screen reader would announce again. @type {(selector: string, text: string) => void} */
export function setText(selector, text) {
  if (find(selector).textContent !== text) find(selector).textContent = text;
}

/** @type {(tag: string, className: string, ...children: (Node | string)[]) => HTMLElement} */
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** Cells that are the same stay, and so keep the focus and the selection. @type {(selector: string, rows: Node[][]) => void} */
export function showRows(selector, rows) {
  const list = find(selector);
  for (const [index, cells] of rows.entries()) {
    const row = list.children[index] ?? list.appendChild(element("li", ""));
    for (const [place, cell] of cells.entries()) {
      const old = row.childNodes[place];
      if (!old) row.append(cell);
      else if (!old.isEqualNode(cell)) old.replaceWith(cell);
    }
  }
  while (list.children.length > rows.length) list.lastElementChild?.remove();
}

/** @typedef {{ at: string, reaction?: string, amount?: number }} Made */

/** @type {(link: HTMLElement, like: Made) => HTMLElement[]} */
export function likeRow(link, { at, reaction, amount = 1 }) {
  const said = reaction ? `${reaction}${amount > 1 ? ` × ${amount}` : ""}, ` : "";
  return [
    link,
    element("span", "muted", said + new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })),
  ];
}

/** @typedef {() => Promise<string> | void} Action It gives a sentence for the operator. */

/** Runs an action, one at a time, and says how it went in the nearest `.outcome`. @type {(control: HTMLElement, action: Action) => Promise<void>} */
async function perform(control, action) {
  const outcome = find(".outcome", control.closest(":has(> .outcome)") ?? document);
  if (outcome.ariaBusy) return;
  Object.assign(outcome, { ariaBusy: "true", className: "outcome", textContent: "Working…" });
  try {
    outcome.textContent = (await action()) ?? "";
  } catch (error) {
    Object.assign(outcome, {
      className: "outcome bad",
      textContent: `That failed: ${/** @type {Error} */ (error).message}.`,
    });
  }
  outcome.ariaBusy = null;
}

/** @type {(selector: string, action: Action) => void} */
export function onClick(selector, action) {
  find(selector).addEventListener("click", () => perform(find(selector), action));
}

/** @type {(selector: string, action: Action) => void} */
export function onSubmit(selector, action) {
  find(selector).addEventListener("submit", (event) => {
    event.preventDefault();
    void perform(find(selector), action);
  });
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

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(ms: number) => string} */
export function duration(ms) {
  if (Number.isNaN(ms)) return UNKNOWN;
  if (ms < 1_000) return `${whole(ms)} ms`;
  if (ms < 120_000) return `${whole(ms / 1_000)} s`;
  return ms < 7_200_000 ? `${whole(ms / 60_000)} min` : `${whole(ms / 3_600_000)} h`;
}

/** @type {(values: number[]) => number} */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** The reads a second of each tier, from the edge inwards, and then the stale ones. @type {(rates: Record<string, number>) => number[]} */
export const readsOf = (rates) =>
  ["edge", "memory", "redis", "database", "stale"].map((tier) => rates[`reads_${tier}`]);
