// From a seed to what a run does.

import { Dice } from "./dice.ts";
import type { Ack } from "./faults/fault.ts";
import { COMMON_FAULTS, FOLLOWER_FAULTS, KAFKA_FAULTS, STRICT_ONLY } from "./faults/index.ts";
import { type Defence, SABOTAGES } from "./rig/sabotage.ts";

/** Neighbours in a deck strike the same store. No deck's length may be a multiple of this. */
const STRIDE = 7;

export interface Choices {
  /** Only this fault, in place of the seed's. */
  fault?: string;
  without?: Defence;
  kafka?: boolean;
  watch?: boolean;
  heavy?: boolean;
}

export interface Plan {
  seed: number;
  ack: Ack;
  /** Whether subjects leave Redis after 3 s. That exercises loading, but can also sweep away a wrong value. */
  sweeps: boolean;
  /** Whether likes are one of several reactions. */
  reactions: boolean;
  kafka: boolean;
  /** Whether items are rows of a watched table, which are changed by SQL alone. */
  watch: boolean;
  /** Whether batches of long-tail likes keep the stack near saturation. */
  heavy: boolean;
  faults: string[];
  /** Whether the second fault strikes as soon as the first ends, before the origins have recovered. */
  inARow: boolean;
  without?: Defence;
}

/**
 * Three faults are dealt in turn, so that any 20 seeds in a row have every fault in both modes. With Kafka, two of its
 * own are dealt as well, and with a watched table one of the follower's.
 */
function drawFaults(seed: number, ack: Ack, kafka: boolean, watch: boolean): string[] {
  const turn = Math.floor(seed / 2);
  const deal = (names: string[], count: number): string[] =>
    Array.from({ length: count }, (_, card) => names[((count * turn + card) * STRIDE) % names.length]);
  const deck = Object.keys(COMMON_FAULTS).filter((name) => ack === "database" || name !== STRICT_ONLY);
  const more = [
    ...deal(Object.keys(KAFKA_FAULTS), kafka ? 2 : 0),
    ...deal(Object.keys(FOLLOWER_FAULTS), watch ? 1 : 0),
  ];
  return new Dice(seed).shuffle([...deal(deck, 3), ...more]);
}

export function planRun(seed: number, choices: Choices = {}): Plan {
  const { without, fault = without && SABOTAGES[without].fault } = choices;
  const kafka = choices.kafka || (fault !== undefined && fault in KAFKA_FAULTS);
  const watch = choices.watch || (fault !== undefined && fault in FOLLOWER_FAULTS);
  const ack = (seed % 2 === 0 && !without) || fault === STRICT_ONLY ? "database" : "replica";
  const sweeps = !without && seed % 3 === 0;
  const faults = fault ? [fault] : drawFaults(seed, ack, kafka, watch);
  const inARow = faults.length > 1 && seed % 5 >= 3;
  const reactions = seed % 4 === 1 || seed % 4 === 2;
  return { seed, ack, sweeps, reactions, kafka, watch, heavy: choices.heavy ?? false, faults, inARow, without };
}
