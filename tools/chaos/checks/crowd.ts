// The bounds of a subject's count, without a look at each of its users for each reply.

import { overlaps, type Said, type Span } from "../history.ts";
import type { Register } from "./register.ts";

type Fits = (said: Said) => boolean;

/** How many of the first numbers in `sorted` pass `holds`. */
function countWhile(sorted: Float64Array, holds: (time: number) => boolean): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    [low, high] = holds(sorted[middle]) ? [middle + 1, high] : [low, middle];
  }
  return low;
}

/** Counts the registers that can have said something that fits at some moment from `start` to `end`. */
function counter(registers: readonly Register<Said>[], fits: Fits): (start: number, end: number) => number {
  const single: Span[] = [];
  const several: Span[][] = [];
  for (const register of registers) {
    const spans = register.spansOf(fits);
    if (spans.length > 1) several.push(spans);
    else single.push(...spans);
  }
  const starts = Float64Array.from(single, (span) => span.start).toSorted();
  const ends = Float64Array.from(single, (span) => span.end).toSorted();
  return (start, end) =>
    countWhile(starts, (time) => time <= end) -
    countWhile(ends, (time) => time < start) +
    several.filter((spans) => spans.some((span) => overlaps(span, start, end))).length;
}

/** The least and the most of these users who can have said something that fits at moments from `start` to `end`. */
export function countBounds(
  registers: readonly Register<Said>[],
  fits: Fits,
): (start: number, end: number) => [number, number] {
  const [mayNot, may] = [counter(registers, (said) => !fits(said)), counter(registers, fits)];
  return (start, end) => [registers.length - mayNot(start, end), may(start, end)];
}
