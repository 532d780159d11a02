import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { run, scratchPlace } from "../../stack/index.ts";
import type { Environment } from "../../stack/paths.ts";

let library: Promise<string> | undefined;

async function compile(): Promise<string> {
  const output = join(scratchPlace().folder, "skew.so");
  await run(["cc", "-shared", "-fPIC", "-O2", "-o", output, join(import.meta.dirname, "skew.c"), "-ldl"]);
  return output;
}

/** The wall clock of a process that was started with `environment`. */
export class Clock {
  readonly #file: string;

  constructor(file: string) {
    this.#file = file;
    writeFileSync(file, new BigInt64Array(1));
  }

  async environment(): Promise<Environment> {
    return { LD_PRELOAD: await (library ??= compile()), CLOCK_SKEW_FILE: this.#file };
  }

  skew(milliseconds: number): void {
    // In place: truncating a mapped file would crash its reader.
    writeFileSync(this.#file, BigInt64Array.of(BigInt(milliseconds) * 1_000_000n), { flag: "r+" });
  }
}
