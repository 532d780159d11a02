// The bounds of a subject's count, without a look at each of its users for each reply.

import type { Span } from "../history.ts";
import type { Register } from "./register.ts";

/** How many of the first numbers in `sorted` pass `holds`. */
function countWhile(sorted: Float64Array, holds: (time: number) => boolean): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    [low, high] = holds(sorted[middle]) ? [middle + 1, high] : [low, middle];
  }
  return low;
}

/** Counts the registers that can have had `value` at some moment from `start` to `end`. */
function counter(registers: readonly Register<boolean>[], value: boolean): (start: number, end: number) => number {
  const single: Span[] = [];
  const several: Register<boolean>[] = [];
  for (const register of registers) {
    const spans = register.spansOf(value);
    if (spans.length > 1) several.push(register);
    else single.push(...spans);
  }
  const starts = Float64Array.from(single, (span) => span.start).toSorted();
  const ends = Float64Array.from(single, (span) => span.end).toSorted();
  return (start, end) =>
    countWhile(starts, (time) => time <= end) -
    countWhile(ends, (time) => time < start) +
    several.filter((register) => register.allows(value, start, end)).length;
}

/** The least and the most likes that these users can have given at moments from `start` to `end`. */
export function countBounds(registers: readonly Register<boolean>[]): (start: number, end: number) => [number, number] {
  const [mayNotLike, mayLike] = [counter(registers, false), counter(registers, true)];
  return (start, end) => [registers.length - mayNotLike(start, end), mayLike(start, end)];
}
