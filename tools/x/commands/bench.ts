import { mkdirSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, totalmem } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { BENCHMARKS } from "../../bench/benchmarks.ts";
import type { Benchmark, Result } from "../../bench/method.ts";
import { findProgram } from "../../bench/programs.ts";
import { drawChart } from "../../bench/report/chart.ts";
import { formatTables } from "../../bench/report/tables.ts";
import { buildOrigin, Failure, ROOT } from "../../stack/index.ts";

export const help = `Measures Seawall beside its peers, prints the tables and draws the chart.

  ./x bench [NAME...]   with no name, all but scale
  --quick               one short round on less data and a quicker build, for tuning
  --out DIR             where benchmarks.md and benchmarks.svg go (target/bench)

${[...BENCHMARKS].map(([name, { title }]) => `  ${name.padEnd(8)} ${title}`).join("\n")}`;

function choose(word: string): [string, Benchmark] {
  const found = [...BENCHMARKS].find(([name]) => name.toLowerCase() === word.toLowerCase());
  if (!found) throw new Failure(`unknown benchmark "${word}"; choose from ${[...BENCHMARKS.keys()].join(", ")}`);
  return found;
}

function describeRun(quick: boolean): string {
  const machine = `${availableParallelism()} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GB`;
  return `${quick ? "One quick round" : "Medians of three rounds"} on ${machine}, shared by the servers and the load.`;
}

export async function main(args: string[]): Promise<void> {
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      quick: { type: "boolean", default: false },
      out: { type: "string", default: join(ROOT, "target/bench") },
    },
  });
  const names = positionals.length > 0 ? positionals : [...BENCHMARKS.keys()].filter((name) => name !== "scale");
  const chosen = new Map(names.map(choose));
  for (const { needs } of chosen.values()) needs.forEach(findProgram);
  mkdirSync(values.out, { recursive: true });
  await buildOrigin({ profile: values.quick ? "release" : "production" });

  const results = new Map<string, Result>();
  const failed: string[] = [];
  for (const [name, benchmark] of chosen) {
    console.error(`${name}: ${benchmark.title}`);
    try {
      results.set(name, await benchmark.run({ quick: values.quick }));
    } catch (error) {
      // The others are still worth their minutes.
      console.error(`${name} does not count:`, error instanceof Failure ? error.message : error);
      failed.push(name);
    }
  }

  if (results.size > 0) {
    const caption = describeRun(values.quick);
    const report = `${caption}\n\n${formatTables(results)}\n`;
    const chartFile = join(values.out, "benchmarks.svg");
    writeFileSync(join(values.out, "benchmarks.md"), report);
    writeFileSync(chartFile, drawChart(results, caption));
    console.log(`\n${report}\nChart: ${chartFile}`);
  }
  if (failed.length > 0) throw new Failure(`no valid result for ${failed.join(", ")}`);
}
