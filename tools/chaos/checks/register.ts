// The one model behind every check of a value: which writes can a reader still see?

import { type Click, type History, isServed, ofKind, overlaps, type Said, type Span } from "../history.ts";

/** With `appendfsync everysec` and a slow disk, Redis holds a write back for up to 2 s. */
const UNSYNCED_MS = 2000;

export interface Write<T> extends Span {
  value: T;
  /** Without this it may have taken effect, or may do so later, or never. */
  certain: boolean;
  /** By how much this write and a neighbour may change places. */
  swapMs: number;
}

/** A value that is written by overlapping and uncertain calls. */
export class Register<T> {
  /** For each write, when it began and when a later one had surely replaced it. */
  readonly #lives: (Span & { value: T })[];

  constructor(initial: T, writes: readonly Write<T>[] = []) {
    const first: Write<T> = { value: initial, start: -Infinity, end: -Infinity, certain: true, swapMs: 0 };
    this.#lives = [first, ...writes].map((write) => {
      const follows = (next: Write<T>): boolean => next.start > write.end + Math.max(write.swapMs, next.swapMs);
      const replacements = writes.filter((next) => next.certain && follows(next));
      return { value: write.value, start: write.start, end: Math.min(...replacements.map((next) => next.end)) };
    });
  }

  /** When it can have had a value that fits. */
  spansOf(fits: (value: T) => boolean): Span[] {
    return this.#lives.filter((life) => fits(life.value));
  }

  /** Whether it can have had `value` at some moment from `start` to `end`. */
  allows(value: T, start: number, end: number): boolean {
    return this.#lives.some((life) => life.value === value && overlaps(life, start, end));
  }
}

/** A click that failed is uncertain, but even so must not undo one that was made after its failure. */
function toWrite(click: Click, { episodes }: History): Write<Said> {
  const mayBeLost = episodes.some(
    ({ losesUnsynced, start, end }) =>
      losesUnsynced && overlaps(click, start - UNSYNCED_MS, Math.min(end, start + 100)),
  );
  // With every tier up, restamping keeps the order whatever the clocks say. A reply without a count shows an outage.
  const skewed = episodes.find(({ skewMs, start, end }) => skewMs && overlaps(click, start, end + skewMs));
  const swapMs = click.count === null ? (skewed?.skewMs ?? 0) : 0;
  return { value: click.said, start: click.start, end: click.end, certain: isServed(click) && !mayBeLost, swapMs };
}

/** By subject, and then by user. */
export type Likes = Map<string, Map<string, Register<Said>>>;

export function likeRegisters(history: History): Likes {
  const clicks = Map.groupBy(ofKind(history, "click"), (click) => click.id);
  const likes: Likes = new Map();
  for (const id of new Set([...history.likersBefore.keys(), ...clicks.keys()])) {
    const before = new Set(history.likersBefore.get(id));
    const byUser = Map.groupBy(clicks.get(id) ?? [], (click) => click.user);
    const registers = new Map<string, Register<Said>>();
    for (const user of new Set([...before, ...byUser.keys()])) {
      const writes = byUser.get(user)?.map((click) => toWrite(click, history));
      registers.set(user, new Register<Said>(before.has(user) ? "up" : "nothing", writes));
    }
    likes.set(id, registers);
  }
  return likes;
}

export function likeRegister(likes: Likes, id: string, user: string): Register<Said> {
  return likes.get(id)?.get(user) ?? new Register<Said>("nothing");
}

/** Items have no versions, so a write that failed may land at any later time. */
export function itemRegister(history: History, id: string): Register<number> {
  const writes = ofKind(history, "write").filter((write) => write.id === id);
  return new Register(
    0,
    writes.map((write) => {
      const certain = isServed(write);
      return { value: write.revision, start: write.start, end: certain ? write.end : Infinity, certain, swapMs: 0 };
    }),
  );
}
