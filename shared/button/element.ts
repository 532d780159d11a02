// <seawall-like>: one button for a like, or for one of a namespace's reactions.

import type { Failure } from "./api.ts";
import { pageState, type PageState } from "./page.ts";
import { refresh } from "./refresh.ts";
import STYLE from "./style.css";
import { type Button, connected, follow, type Shown, type Subject, subjectOf } from "./subject.ts";
import { NOTHING, type Said } from "./tally.ts";

const HEART = "M12 20.5C6 16.5 3 13 3 9a4.8 4.8 0 0 1 9-2.3A4.8 4.8 0 0 1 21 9c0 4-3 7.5-9 11.5z";
const ARROWS = new Map([
  ["up", "M12 3l8 9h-5v8H9v-8H4z"],
  ["down", "M12 21l8-9h-5V4H9v8H4z"],
]);
const MESSAGE_MS = 8000;

const observer = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) (target as LikeButton).visible = isIntersecting;
  refresh();
});

function add(parent: ParentNode, tag: string, attributes: Record<string, string>, space = "1999/xhtml"): HTMLElement {
  const element = document.createElementNS(`http://www.w3.org/${space}`, tag) as HTMLElement;
  for (const name in attributes) element.setAttribute(name, attributes[name]);
  return parent.appendChild(element);
}

/** A live region would announce the same text again. */
function write(element: Element, text: string): void {
  if (element.textContent !== text) element.textContent = text;
}

export class LikeButton extends HTMLElement implements Button {
  static observedAttributes = "ns subject token label count readonly reaction max score undo-label".split(" ");
  visible = false;
  #subject?: Subject;
  #root = this.attachShadow({ mode: "open", delegatesFocus: true });
  #row = add(this.#root, "div", {});
  #button = add(this.#row, "button", { part: "button", type: "button", "aria-describedby": "count amount" });
  #svg = add(
    add(this.#button, "slot", { name: "icon" }),
    "svg",
    { part: "icon", viewBox: "0 0 24 24", width: "1em" },
    "2000/svg",
  );
  #path = add(this.#svg, "path", {}, "2000/svg");
  #count = add(this.#button, "span", { part: "count", id: "count" });
  #status = add(this.#root, "div", { part: "error", role: "status" });
  /** Only with `max`. */
  #claps?: { amount: HTMLElement; undo: HTMLElement };
  #timer = 0;

  constructor() {
    super();
    try {
      const sheet = new CSSStyleSheet();
      sheet.replaceSync(STYLE);
      this.#root.adoptedStyleSheets = [sheet];
    } catch {
      add(this.#root, "style", {}).textContent = STYLE;
    }
    // It may be inside a link.
    this.addEventListener("click", (event) => event.defaultPrevented && event.stopPropagation());
    this.#onClick(this.#button, (own) => {
      const most = this.#most;
      return own && most === 1 ? NOTHING : [this.#reaction, Math.min(own + 1, Math.max(own, most))];
    });
  }

  get #reaction(): string {
    return this.getAttribute("reaction") ?? "";
  }

  /** How much of its reaction one viewer can give. */
  get #most(): number {
    return (this.#reaction && Number(this.getAttribute("max"))) || 1;
  }

  /** How much of it the viewer has given. A button with no reaction stands for any. */
  #ownAmount([reaction, amount]: Said): number {
    return !this.#reaction || reaction === this.#reaction ? amount : 0;
  }

  #onClick(button: HTMLElement, choose: (ownAmount: number) => Said): void {
    button.addEventListener("click", (event) => {
      event.preventDefault();
      write(this.#status, "");
      follow();
      void this.#subject?.save(choose(this.#ownAmount(this.#subject.shown.said)), this);
    });
  }

  connectedCallback(): void {
    connected.add(this);
    observer.observe(this);
    this.attributeChangedCallback();
  }

  disconnectedCallback(): void {
    connected.delete(this);
    observer.unobserve(this);
    this.#subject?.buttons.delete(this);
    this.#subject = undefined;
  }

  attributeChangedCallback(): void {
    if (!connected.has(this)) return;
    const readonly = this.#row.toggleAttribute("hidden", this.hasAttribute("readonly"));
    (readonly ? this.#root : this.#button).append(this.#count);
    this.#button.setAttribute("aria-label", this.getAttribute("label") ?? (this.#reaction || "Like"));
    this.#path.setAttribute("d", ARROWS.get(this.#reaction) ?? HEART);
    if (this.#most > 1) this.#claps ??= this.#addClaps();
    for (const part of Object.values(this.#claps ?? {})) part.hidden = this.#most === 1;
    this.#claps?.undo.setAttribute("aria-label", this.getAttribute("undo-label") ?? "Undo");
    this.follow(pageState());
    this.#subject?.draw();
  }

  /** A click adds one, so taking them back needs a button of its own. */
  #addClaps(): { amount: HTMLElement; undo: HTMLElement } {
    const amount = add(this.#row, "span", { part: "amount", id: "amount", "aria-live": "polite" });
    const undo = add(this.#row, "button", { part: "undo", type: "button" });
    undo.textContent = "✕";
    this.#onClick(undo, () => {
      this.#button.focus();
      return NOTHING;
    });
    return { amount, undo };
  }

  follow(page: PageState): void {
    const old = this.#subject;
    const subject = subjectOf(
      this.getAttribute("ns") ?? "",
      this.getAttribute("subject") ?? page.subject,
      this.getAttribute("token") ?? page.token,
    );
    if (subject === old) return;
    if (subject.ns === old?.ns && subject.id === old.id) subject.tally ??= old.tally;
    old?.buttons.delete(this);
    this.#subject = subject;
    write(this.#status, "");
    subject.buttons.add(this);
    subject.draw();
  }

  draw({ said, tally }: Shown): void {
    const [form, own] = [this.getAttribute("count"), this.#ownAmount(said)];
    const ofReaction = this.#reaction ? tally?.reactions?.[this.#reaction] : tally?.count;
    const number = this.hasAttribute("score") ? tally?.score : ofReaction;
    const text = number?.toLocaleString([], { notation: form === "short" ? "compact" : "standard" }) ?? "";
    this.#button.setAttribute("aria-pressed", `${this.toggleAttribute("liked", own > 0)}`);
    write(this.#count, this.#count.toggleAttribute("hidden", form === "hidden") ? "" : text);
    if (this.#claps) write(this.#claps.amount, own ? `+${own.toLocaleString()}` : "");
  }

  report({ ns, id, token, shown: { said, tally } }: Subject, failure?: Failure): void {
    if (this.#subject && token !== this.#subject.token) {
      // Only the server knows if it is the same user.
      this.#subject.readAt = this.#subject.saidReadAt = 0;
      return;
    }
    if (failure) {
      const isExpired = failure.status === 401;
      const label = (isExpired ? this.getAttribute("expired-label") : null) ?? this.getAttribute("error-label");
      write(this.#status, label ?? (isExpired ? "Please sign in again." : "That was not saved."));
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => write(this.#status, ""), MESSAGE_MS);
    }
    const [reaction, amount] = said;
    const counted = tally?.reactions ? tally : { count: tally?.count ?? null };
    const detail = {
      ns,
      subject: id,
      liked: amount > 0,
      ...(reaction && { reaction, amount }),
      ...counted,
      ...failure,
    };
    const options = { bubbles: true, composed: true, detail };
    this.dispatchEvent(new CustomEvent(failure ? "seawall-error" : "seawall-change", options));
  }
}
