// How everything is measured: a warm-up, then rounds in alternation, then the median.

/** One run of one side. Any other numbers that it carries get a median too. */
export interface Sample {
  /** Units of work a second. */
  rate: number;
  p50Ms: number;
  p99Ms: number;
  /** The peak resident memory of the server under load. */
  memoryBytes: number;
}

export interface Plan {
  /** One short round on less data, for tuning. */
  quick: boolean;
  /** One if quick, and otherwise three, by default. */
  rounds?: number;
}

/** A row of the table of rates. */
export interface Rate extends Sample {
  name: string;
  unit: string;
}

/** A row of the table of targets. One with no bound is only reported. */
export interface Figure {
  name: string;
  value: number;
  unit: string;
  atLeast?: number;
  atMost?: number;
}

export interface Result {
  rates: Rate[];
  figures: Figure[];
}

export interface Benchmark {
  title: string;
  /** The programs that it needs from outside the toolchain. */
  needs: string[];
  run(plan: Plan): Promise<Result>;
}

export const MEGABYTE = 1024 * 1024;

const ROUNDS = 3;
const WARM_UP_SECONDS = 1;
const QUICK_MOST_SECONDS = 3;

export function roundsOf({ quick, rounds }: Plan): number {
  return rounds ?? (quick ? 1 : ROUNDS);
}

export function percentile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.max(0, Math.ceil(values.length * share) - 1)];
}

export function latencies(timesMs: readonly number[]): Pick<Sample, "p50Ms" | "p99Ms"> {
  return { p50Ms: percentile(timesMs, 0.5), p99Ms: percentile(timesMs, 0.99) };
}

/** The median of each field. */
export function medians<T extends object>(samples: readonly T[]): T {
  const median = (field: string): number =>
    percentile(
      samples.map((sample) => sample[field as keyof T] as number),
      0.5,
    );
  return Object.fromEntries(Object.keys(samples[0]).map((field) => [field, median(field)])) as T;
}

/** Runs for about `seconds`, and throws if a request failed or the data is wrong afterwards. */
export type Side<T = Sample> = (seconds: number) => Promise<T>;

/** Runs the sides in turn, round after round, and returns the medians of each. */
export async function alternate<T extends object[]>(
  plan: Plan,
  seconds: number,
  ...sides: { [Index in keyof T]: Side<T[Index]> }
): Promise<T> {
  for (const side of sides) await side(WARM_UP_SECONDS);
  const samples = sides.map((): object[] => []);
  for (let round = 0; round < roundsOf(plan); round++) {
    for (const [index, side] of sides.entries()) {
      samples[index].push(await side(plan.quick ? Math.min(seconds, QUICK_MOST_SECONDS) : seconds));
    }
  }
  return samples.map(medians) as T;
}

/** Makes a side of a tool that takes a number of requests: each run is sized by the rate of the last. */
export function sizedByRate(firstGuess: number, runCount: (count: number) => Promise<Sample>): Side {
  let rate = firstGuess;
  return async (seconds) => {
    const sample = await runCount(Math.ceil(rate * seconds));
    rate = sample.rate;
    return sample;
  };
}

export function ratio(name: string, ours: Sample, peer: Sample, atLeast?: number): Figure {
  return { name, value: ours.rate / peer.rate, unit: "×", atLeast };
}

/** Runs `work`, and returns beside its result how much each of the counters grew. */
export async function withGrowth<T>(counters: () => Promise<number[]>, work: () => Promise<T>): Promise<[T, number[]]> {
  const before = await counters();
  const result = await work();
  return [result, (await counters()).map((after, index) => after - before[index])];
}

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}
