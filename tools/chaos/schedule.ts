// From a seed to what a run does.

import { Dice } from "./dice.ts";
import type { Ack } from "./faults/fault.ts";
import { COMMON_FAULTS, KAFKA_FAULTS, STRICT_ONLY } from "./faults/index.ts";
import { type Defence, SABOTAGES } from "./rig/sabotage.ts";

export interface Choices {
  /** Only this fault, in place of the seed's. */
  fault?: string;
  without?: Defence;
  kafka?: boolean;
}

export interface Plan {
  seed: number;
  ack: Ack;
  /** Whether subjects leave Redis after 3 s. That exercises loading, but can also sweep away a wrong value. */
  sweeps: boolean;
  kafka: boolean;
  faults: string[];
  without?: Defence;
}

/**
 * Two faults are dealt in turn, so that any 20 seeds in a row have every fault in both modes. A third is drawn. With
 * Kafka, two of its own are dealt as well.
 */
function drawFaults(seed: number, ack: Ack, kafka: boolean): string[] {
  const dice = new Dice(seed);
  const deck = Object.keys(COMMON_FAULTS).filter((name) => ack === "database" || name !== STRICT_ONLY);
  const turn = Math.floor(seed / 2);
  const deal = (names: string[]): string[] => [0, 1].map((card) => names[(2 * turn + card) % names.length]);
  const dealt = deal(deck);
  const drawn = dice.pick(deck.filter((name) => !dealt.includes(name)));
  return dice.shuffle([...dealt, drawn, ...(kafka ? deal(Object.keys(KAFKA_FAULTS)) : [])]);
}

export function planRun(seed: number, choices: Choices = {}): Plan {
  const { without, fault = without && SABOTAGES[without].fault } = choices;
  const kafka = choices.kafka || (fault !== undefined && fault in KAFKA_FAULTS);
  const ack = (seed % 2 === 0 && !without) || fault === STRICT_ONLY ? "database" : "replica";
  const sweeps = !without && seed % 3 === 0;
  return { seed, ack, sweeps, kafka, faults: fault ? [fault] : drawFaults(seed, ack, kafka), without };
}
