import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, totalmem } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { BENCHMARKS, COMPARABLE } from "../../bench/benchmarks.ts";
import { compareBuilds } from "../../bench/compare.ts";
import { type Benchmark, type Plan, type Result, roundsOf } from "../../bench/method.ts";
import { findProgram } from "../../bench/programs.ts";
import { drawChart } from "../../bench/report/chart.ts";
import { formatTables } from "../../bench/report/tables.ts";
import { buildOrigin, Failure, ROOT } from "../../stack/index.ts";
import { integerFlag } from "../flags.ts";

const MOST_ROUNDS = 25;
const ONLY_BY_NAME = ["scale", "vitess"];

export const help = `Measures Seawall beside its peers, prints the tables and draws the chart.

  ./x bench [NAME...]   with no name, all but ${ONLY_BY_NAME.join(" and ")}
  --quick               one short round on less data and a quicker build, for tuning
  --rounds N            how many rounds each median is taken over (3)
  --against PATH        measures beside that seawall binary, in place of the peers: ${[...COMPARABLE.keys()].join(", ")}
  --out DIR             where benchmarks.md and benchmarks.svg go (target/bench)

${[...BENCHMARKS].map(([name, { title }]) => `  ${name.padEnd(8)} ${title}`).join("\n")}`;

function comparisons(binary: string): Map<string, Benchmark> {
  if (!existsSync(binary)) throw new Failure(`--against names ${binary}, which does not exist`);
  return new Map([...COMPARABLE].map(([name, workload]) => [name, compareBuilds(workload, resolve(binary))]));
}

function choose(offered: Map<string, Benchmark>, word: string): [string, Benchmark] {
  const found = [...offered].find(([name]) => name.toLowerCase() === word.toLowerCase());
  if (!found) throw new Failure(`cannot measure "${word}"; choose from ${[...offered.keys()].join(", ")}`);
  return found;
}

function describeRun(plan: Plan): string {
  const machine = `${availableParallelism()} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GB`;
  const round = plan.quick ? "quick round" : "round";
  const rounds = roundsOf(plan) === 1 ? `One ${round}` : `Medians of ${roundsOf(plan)} ${round}s`;
  return `${rounds} on ${machine}, shared by the servers and the load.`;
}

export async function main(args: string[]): Promise<void> {
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      quick: { type: "boolean", default: false },
      rounds: { type: "string" },
      against: { type: "string" },
      out: { type: "string", default: join(ROOT, "target/bench") },
    },
  });
  const rounds = values.rounds === undefined ? undefined : integerFlag("rounds", values.rounds, 1, MOST_ROUNDS);
  const plan = { quick: values.quick, rounds };
  const offered = values.against === undefined ? BENCHMARKS : comparisons(values.against);
  const names =
    positionals.length > 0 ? positionals : [...offered.keys()].filter((name) => !ONLY_BY_NAME.includes(name));
  const chosen = new Map(names.map((name) => choose(offered, name)));
  for (const { needs } of chosen.values()) needs.forEach(findProgram);
  mkdirSync(values.out, { recursive: true });
  await buildOrigin({ profile: values.quick ? "release" : "production" });

  const results = new Map<string, Result>();
  const failed: string[] = [];
  for (const [name, benchmark] of chosen) {
    console.error(`${name}: ${benchmark.title}`);
    try {
      results.set(name, await benchmark.run(plan));
    } catch (error) {
      // The others are still worth their minutes.
      console.error(`${name} does not count:`, error instanceof Failure ? error.message : error);
      failed.push(name);
    }
  }

  if (results.size > 0) {
    const caption = describeRun(plan);
    const report = `${caption}\n\n${formatTables(results)}\n`;
    const chartFile = join(values.out, "benchmarks.svg");
    writeFileSync(join(values.out, "benchmarks.md"), report);
    writeFileSync(chartFile, drawChart(results, caption));
    console.log(`\n${report}\nChart: ${chartFile}`);
  }
  if (failed.length > 0) throw new Failure(`no valid result for ${failed.join(", ")}`);
}
