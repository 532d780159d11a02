// The traffic of a run. It does not wait for replies, so a slow system gets as many requests as a quick one.

import { setTimeout as sleep } from "node:timers/promises";
import { eventually, type Site, together } from "../stack/index.ts";
import { type Door, isServed, type Reaction, type Said } from "./history.ts";
import type { Dice } from "./dice.ts";
import type { Recorder } from "./recorder.ts";

/** About 200 requests, since some visits make two. */
const VISITS_PER_SECOND = 160;
const TICK_MS = 10;
/** After a stall of this process, no more than this is made up for. */
const CATCH_UP_MS = 100;
const DOORS: Door[] = ["edge", "origin-0", "origin-1"];
/** Long enough that a value which an edit failed to replace is still there after its bound. */
const EDIT_EVERY_MS = 7000;
const SECOND_THOUGHT_MS = 200;
const TAIL_SUBJECTS = 100_000;
const TAIL_BATCH = 50;
/** A heavy run first times this many batches, sent a few at a time, until the Ledger has added them up. */
const TRIAL_BATCHES = 640;
const TRIAL_WIDTH = 8;
/** It then sends this share of that rate, which leaves room to work a backlog off. */
const HEAVY_SHARE = 0.7;

const names = (stem: string, count: number): string[] =>
  Array.from({ length: count }, (_, index) => `${stem}-${index}`);

/** Only gains likes, so an old count of it is too low. */
export const VIRAL = "viral";
/** Only loses likes, so an old count of it is too high. Its lanes are too large to load while a like waits. */
const FADING = "fading";
/** A few users keep changing their minds about these. */
const DISPUTED = names("disputed", 3);
/** Seldom touched, so they are loaded and swept during faults. */
const QUIET = names("quiet", 20);
const REGULARS = names("regular", 16);
const FANS = names("fan", 2500);

export const SUBJECTS = [VIRAL, FADING, ...DISPUTED, ...QUIET];
export const ITEMS = names("item", 12);
/** Pinned, so that their replica keys are read too. */
export const HOT = [VIRAL, ITEMS[0]];
export const LIKERS_BEFORE: ReadonlyMap<string, readonly string[]> = new Map([
  [FADING, FANS],
  ...QUIET.map((id): [string, string[]] => [id, FANS.slice(0, 3)]),
]);

/** The long tail, by Zipf's law: a post is liked in inverse proportion to its rank. */
const tailPost = (dice: Dice): string => `tail-${Math.floor(TAIL_SUBJECTS ** dice.fraction())}`;

export class Workload {
  readonly #recorder: Recorder;
  readonly #dice: Dice;
  readonly #reactions: Reaction[];
  readonly #pending = new Set<Promise<unknown>>();
  #serial = 0;
  #batched = 0;
  #stopped = false;

  constructor(recorder: Recorder, dice: Dice, reactions: Reaction[]) {
    this.#reactions = reactions;
    this.#recorder = recorder;
    this.#dice = dice;
  }

  start(): void {
    this.#track(this.#repeat(1000 / VISITS_PER_SECOND, () => this.#visit()));
    this.#track(this.#repeat(EDIT_EVERY_MS / ITEMS.length, (turn) => this.#edit(ITEMS[turn % ITEMS.length])));
  }

  /** Adds batches of long-tail likes, at most of the rate that the stack can take. Returns the likes a second. */
  async saturate(site: Site): Promise<number> {
    const dice = this.#dice.fork();
    const sendBatch = (): Promise<void> => {
      const likes = Array.from({ length: TAIL_BATCH }, () => ({
        id: tailPost(dice),
        user: `batch-${this.#batched++}`,
      }));
      return this.#recorder.likeAll(dice.pick(DOORS.slice(1)), likes);
    };
    const start = performance.now();
    for (let sent = 0; sent < TRIAL_BATCHES; sent += TRIAL_WIDTH) await together(TRIAL_WIDTH, sendBatch);
    const acknowledged = this.#recorder.requests.filter(
      (request) => request.kind === "click" && request.user.startsWith("batch-") && isServed(request),
    );
    // Rolling up is much of the Ledger's work, so a rate that left it out could not be kept up.
    await eventually(async () => {
      const [{ likes }] = await site.sql<{ likes: number }>(
        "SELECT SUM(likes) AS likes FROM subjects WHERE ns = 'posts' AND id LIKE 'tail-%'",
      );
      return likes >= acknowledged.length;
    });
    const gapMs = (performance.now() - start) / TRIAL_BATCHES / HEAVY_SHARE;
    this.#track(this.#repeat(gapMs, sendBatch));
    return Math.round((1000 * TAIL_BATCH) / gapMs);
  }

  /** Returns once every request has ended. */
  async stop(): Promise<void> {
    this.#stopped = true;
    while (this.#pending.size > 0) await Promise.all(this.#pending);
  }

  #track(work: Promise<unknown>): void {
    this.#pending.add(work);
    void work.then(() => this.#pending.delete(work));
  }

  async #repeat(gapMs: number, work: (turn: number) => Promise<unknown>): Promise<void> {
    for (let turn = 0, due = performance.now(); !this.#stopped; await sleep(TICK_MS)) {
      const now = performance.now();
      for (due = Math.max(due, now - CATCH_UP_MS); due <= now; due += gapMs) this.#track(work(turn++));
    }
  }

  /** All choices are made before the first reply, so that a seed gives the same visits however they are answered. */
  #visit(): Promise<unknown> {
    const [dice, recorder] = [this.#dice, this.#recorder];
    const [door, nextDoor, regular] = [dice.pick(DOORS), dice.pick(DOORS), dice.pick(REGULARS)];
    const reaction = dice.pick(this.#reactions);
    const likely = (chance: number): Said => (dice.chance(chance) ? reaction : "nothing");
    const clickAndLook = async (id: string, user: string, said: Said): Promise<void> => {
      await recorder.click(door, id, user, said);
      await recorder.readOwn(nextDoor, id, user);
    };
    const visits: [weight: number, visit: () => Promise<unknown>][] = [
      [20, () => recorder.click(door, VIRAL, `passer-${this.#serial++}`, reaction)],
      [5, () => clickAndLook(FADING, dice.pick(FANS), "nothing")],
      [12, () => clickAndLook(dice.pick(DISPUTED), regular, likely(0.6))],
      [5, () => clickAndLook(dice.pick(QUIET), regular, likely(0.7))],
      [10, () => clickAndLook(tailPost(dice), `passer-${this.#serial++}`, reaction)],
      [5, () => recorder.readCount(door, tailPost(dice))],
      [5, () => recorder.readOwn(door, dice.pick(DISPUTED), regular)],
      [15, () => recorder.readCount(door, dice.pick([VIRAL, FADING]))],
      [13, () => recorder.readCount(door, dice.pick(SUBJECTS))],
      [25, () => recorder.readItem(door, dice.pick(ITEMS))],
    ];
    return dice.pickWeighted(visits)();
  }

  /** An editor saves, looks, and saves again or deletes: the look's load races the second write. */
  async #edit(id: string): Promise<void> {
    const [dice, recorder] = [this.#dice, this.#recorder];
    const [first, second] = dice.shuffle<Door>(["origin-0", "origin-1"]);
    const [draft, final] = [++this.#serial, dice.chance(0.2) ? 0 : ++this.#serial];
    await recorder.writeItem(first, id, draft);
    this.#track(recorder.readItem(first, id));
    await sleep(SECOND_THOUGHT_MS);
    await recorder.writeItem(second, id, final);
  }
}
