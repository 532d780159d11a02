import type { Dice } from "../dice.ts";
import type { Allowances } from "../history.ts";
import type { Rig } from "../rig/rig.ts";

export type Ack = "replica" | "database";

/** What a fault is given to work with. */
export interface Scene {
  rig: Rig;
  ack: Ack;
  dice: Dice;
  /** Call this just before the fault strikes. */
  strike(allowances?: Allowances): void;
  /** Waits until the fault has lasted long enough for every timeout and lease to run out. */
  hold(extraMs?: number): Promise<void>;
}

/** Strikes, holds, and returns once its cause is gone: the server listens again, or the network carries. */
export type Fault = (scene: Scene) => Promise<void>;
