import { deepStrictEqual } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";

const POLL_MS = 50;

/**
 * Repeats `check` until it stops throwing, and returns its value. After `timeoutMs` it throws the
 * last error. A `check` that returns `false` counts as failed.
 */
export async function eventually<T>(check: () => T | Promise<T>, timeoutMs = 30_000): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    try {
      const value = await check();
      if (value === false) throw new Error(`still false after ${timeoutMs} ms: ${String(check)}`);
      return value;
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
    await sleep(POLL_MS);
  }
}

/** Repeats `read` until its value is deeply equal to `wanted`. */
export async function eventuallyEqual<T>(read: () => T | Promise<T>, wanted: T, timeoutMs?: number): Promise<void> {
  await eventually(async () => deepStrictEqual(await read(), wanted), timeoutMs);
}

/** Calls `work` with 0 to `count - 1`, at most `width` at a time, and returns the results in order. */
export async function together<T>(count: number, work: (index: number) => Promise<T>, width = 64): Promise<T[]> {
  const results: T[] = [];
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < count) {
      const index = next++;
      results[index] = await work(index);
    }
  };
  await Promise.all(Array.from({ length: Math.min(width, count) }, worker));
  return results;
}
