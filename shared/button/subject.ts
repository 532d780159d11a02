// What the buttons of one subject and one token show, and the saving of their clicks.

import { callAs, type Failure, freshTokens, renew } from "./api.ts";
import { pageState, type PageState } from "./page.ts";
import { keep, load } from "./storage.ts";
import { changed, NOTHING, type Said, type Tally } from "./tally.ts";

/** After a reload, the caches may still lack the viewer's click. */
const CLICK_LIFE_MS = 60_000;
const MOST_CLICKS = 100;

export interface Shown {
  said: Said;
  tally?: Tally;
}

export interface Button {
  visible: boolean;
  follow(page: PageState): void;
  draw(shown: Shown): void;
  report(subject: Subject, failure?: Failure): void;
}

export const subjects = new Map<string, Subject>();
export const connected = new Set<Button>();
/** When anything last happened, which sets the pace of the refreshes. */
export const pace = { movedAt: Date.now() };

/** Gives each button the subject and the token that it must have now. */
export function follow(): void {
  const page = pageState();
  for (const button of connected) button.follow(page);
}

const keyOf = (ns: string, id: string, token: string): string => `${ns}/${id}/${token.slice(-12)}`;

export function subjectOf(ns: string, id: string, token: string): Subject {
  return subjects.get(keyOf(ns, id, token)) ?? new Subject(ns, id, token);
}

export class Subject {
  readonly ns: string;
  readonly id: string;
  readonly token: string;
  readonly key: string;
  readonly buttons = new Set<Button>();
  /** As the server last said. */
  said?: Said;
  /** Set while calls are under way. */
  wanted?: Said;
  /** Agrees with `said`. */
  tally?: Tally;
  /** Infinity while a read is under way, or for a bad id. */
  readAt = 0;
  saidReadAt = 0;
  changedAt = 0;

  constructor(ns: string, id: string, token: string) {
    [this.ns, this.id, this.token, this.key] = [ns, id, token, keyOf(ns, id, token)];
    subjects.set(this.key, this);
    const own = load("clicks")?.[this.key];
    if (own && Date.now() - own.at < CLICK_LIFE_MS) [this.changedAt, this.tally] = [own.at, own.tally];
    if (own?.wanted) void this.save(own.wanted);
  }

  isCurrent(): boolean {
    follow();
    return this.buttons.size > 0;
  }

  get shown(): Shown {
    const said = this.wanted ?? this.said ?? NOTHING;
    return { said, tally: this.#tallyWith(said) };
  }

  #tallyWith(said: Said): Tally | undefined {
    return this.tally && changed(this.tally, this.said ?? said, said);
  }

  draw(): void {
    for (const button of this.buttons) button.draw(this.shown);
  }

  #store(wanted?: Said): void {
    const { ns, id, tally } = this;
    const at = (this.changedAt = pace.movedAt = Date.now());
    const clicks = Object.entries(load("clicks") ?? {}).filter(([, own]) => own.wanted || at - own.at < CLICK_LIFE_MS);
    keep("clicks", { ...Object.fromEntries(clicks.slice(-MOST_CLICKS)), [this.key]: { ns, id, at, tally, wanted } });
  }

  async #send(said: Said): Promise<void> {
    const [reaction, amount] = said;
    const query = new URLSearchParams({ id: this.id, ...(reaction && { reaction, amount: `${amount}` }) });
    const reply = await callAs(this, amount ? "PUT" : "DELETE", `likes/${this.ns}?${query}`);
    const { count, reactions, score } = reply;
    // An outage hides the count.
    this.tally = count === null ? this.#tallyWith(said) : { count, reactions, score };
    this.said = [reply.reaction ?? reaction, amount];
  }

  async save(wanted: Said, button?: Button): Promise<void> {
    const isBusy = this.wanted;
    this.#store((this.wanted = wanted));
    this.draw();
    if (isBusy) return;
    let sent: Said | undefined;
    let failure: Failure | undefined;
    // One call at a time, so that they stay in order.
    while (`${this.wanted}` !== `${sent}`) {
      try {
        await this.#send((sent = this.wanted));
        failure = undefined;
      } catch (error: any) {
        failure = { status: error.status ?? 0, message: error.message };
        // The server may have it all the same.
        this.saidReadAt = 0;
      }
    }
    this.wanted = undefined;
    this.#store(failure?.status === 0 ? sent : undefined);
    follow();
    this.draw();
    button?.report(this, failure);
    if (!this.token && !failure && !freshTokens[""]) renew("").catch(() => {});
  }
}
