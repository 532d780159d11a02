// What outlasts the page, for each server apart.

import { API } from "./script.ts";
import type { Said, Tally } from "./tally.ts";

/** A recent click, with `wanted` until the server has answered it. */
export interface StoredClick {
  ns: string;
  id: string;
  at: number;
  tally?: Tally;
  wanted?: Said;
}

interface Stored {
  /** Their token. */
  visitor?: string | null;
  clicks?: Record<string, StoredClick>;
}

/** For when storage is blocked. */
const memory: Stored = {};

export function load<Key extends keyof Stored>(key: Key): Stored[Key] {
  try {
    return JSON.parse(localStorage.getItem(`seawall ${key} ${API}`) ?? "");
  } catch {
    return memory[key];
  }
}

export function keep<Key extends keyof Stored>(key: Key, value: Stored[Key]): void {
  memory[key] = value;
  try {
    localStorage.setItem(`seawall ${key} ${API}`, JSON.stringify(value));
  } catch {
    // It lasts as long as the page.
  }
}
