// From a seed to what a run does.

import { Dice } from "./dice.ts";
import type { Ack } from "./faults/fault.ts";
import { FAULTS, STRICT_ONLY } from "./faults/index.ts";
import { type Defence, SABOTAGES } from "./rig/sabotage.ts";

export interface Choices {
  /** Only this fault, in place of the seed's. */
  fault?: string;
  without?: Defence;
}

export interface Plan {
  seed: number;
  ack: Ack;
  /** Whether subjects leave Redis after 3 s. That exercises loading, but can also sweep away a wrong value. */
  sweeps: boolean;
  faults: string[];
  without?: Defence;
}

/** Two faults are dealt in turn, so that any 20 seeds in a row have every fault in both modes. A third is drawn. */
function drawFaults(seed: number, ack: Ack): string[] {
  const dice = new Dice(seed);
  const deck = Object.keys(FAULTS).filter((name) => ack === "database" || name !== STRICT_ONLY);
  const turn = Math.floor(seed / 2);
  const dealt = [deck[(2 * turn) % deck.length], deck[(2 * turn + 1) % deck.length]];
  return dice.shuffle([...dealt, dice.pick(deck.filter((name) => !dealt.includes(name)))]);
}

export function planRun(seed: number, { without, fault = without && SABOTAGES[without].fault }: Choices = {}): Plan {
  const ack = seed % 2 === 0 || fault === STRICT_ONLY ? "database" : "replica";
  const sweeps = !without && seed % 3 === 0;
  return { seed, ack, sweeps, faults: fault ? [fault] : drawFaults(seed, ack), without };
}
