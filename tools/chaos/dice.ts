import { seededRandom } from "../stack/index.ts";

/** Choices that are the same for the same seed. */
export class Dice {
  readonly #random: () => number;

  constructor(seed: number) {
    this.#random = seededRandom(seed);
  }

  /** Dice of their own, so that how often they are thrown changes nothing here. */
  fork(): Dice {
    return new Dice(Math.floor(this.#random() * 2 ** 31));
  }

  /** From 0 to just under 1. */
  fraction(): number {
    return this.#random();
  }

  chance(share: number): boolean {
    return this.#random() < share;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[Math.floor(this.#random() * choices.length)];
  }

  pickWeighted<T>(choices: readonly [weight: number, choice: T][]): T {
    let left = this.#random() * choices.reduce((sum, [weight]) => sum + weight, 0);
    return choices.find(([weight]) => (left -= weight) < 0)![1];
  }

  shuffle<T>(values: readonly T[]): T[] {
    const ranked = values.map((value) => ({ value, rank: this.#random() }));
    return ranked.toSorted((a, b) => a.rank - b.rank).map(({ value }) => value);
  }
}
