import { randomInt } from "node:crypto";
import { parseArgs } from "node:util";
import { FAULTS } from "../../chaos/faults/index.ts";
import { runRegions } from "../../chaos/regions.ts";
import { describeOutcome, describePlan, summarize } from "../../chaos/report.ts";
import { type Defence, SABOTAGES } from "../../chaos/rig/sabotage.ts";
import { type Outcome, runPlan } from "../../chaos/run.ts";
import { planRun } from "../../chaos/schedule.ts";
import {
  buildOrigin,
  buildWorker,
  Failure,
  type MysqlServer,
  type ServersOptions,
  startDatabase,
  startKafka,
  together,
} from "../../stack/index.ts";
import { processesOf } from "../../stack/servers.ts";
import { choiceFlag, integerFlag } from "../flags.ts";

const LAST_SEED = 1_000_000_000;
const MOST_RUNS = 100;
const VIOLATIONS_SHOWN = 10;
const DEFENCES = Object.keys(SABOTAGES) as Defence[];

export const help = `Breaks a stack under traffic, and checks what happened against the promises.

  --seed N          picks the ack mode, the traffic and three faults (a random seed)
  --runs K          runs K seeds in a row, and ends with a table for each fault (1)
  --kafka           adds a broker, a \`seawall consume\`, and two faults of theirs
  --watch           changes items by SQL in a watched table, and adds a fault of the follower
  --heavy           adds batches of long-tail likes, near the rate at which the stack saturates
  --regions         runs two regions 100 ms apart, cuts the link, and kills one whole
  --database NAME   mariadb, or vitess (two shards), in place of mysql
  --fault NAME      only this fault
  --without NAME    takes a defence out, so that there should be violations: ${DEFENCES.join(", ")}

The faults, which docs/faults.md describes:
${Object.keys(FAULTS)
  .map((name) => `  ${name}`)
  .join("\n")}`;

export async function main(args: string[]): Promise<void> {
  const { values } = parseArgs({
    args,
    options: {
      seed: { type: "string", default: `${randomInt(1_000_000)}` },
      runs: { type: "string", default: "1" },
      kafka: { type: "boolean" },
      watch: { type: "boolean" },
      heavy: { type: "boolean" },
      regions: { type: "boolean" },
      database: { type: "string", default: "mysql" },
      fault: { type: "string" },
      without: { type: "string" },
    },
  });
  const first = integerFlag("seed", values.seed, 0, LAST_SEED);
  const runs = integerFlag("runs", values.runs, 1, MOST_RUNS);
  const database = choiceFlag("database", values.database, ["mysql", "mariadb", "vitess"]);
  const choices = {
    kafka: values.kafka,
    watch: values.watch,
    heavy: values.heavy,
    fault: values.fault === undefined ? undefined : choiceFlag("fault", values.fault, Object.keys(FAULTS)),
    without: values.without === undefined ? undefined : choiceFlag("without", values.without, DEFENCES),
  };
  if (values.regions) {
    const other = Object.entries(choices).find(([, value]) => value !== undefined);
    if (other) throw new Failure(`--regions has faults and traffic of its own, so leave --${other[0]} out`);
    return breakRegions(database, first, runs);
  }
  const { kafka: usesKafka } = planRun(first, choices);
  await buildOrigin({ kafka: usesKafka });
  await buildWorker();
  const [mysql, kafka] = await Promise.all([startDatabase(database), usesKafka ? startKafka() : undefined]);

  const outcomes: Outcome[] = [];
  for (let seed = first; seed < first + runs; seed++) {
    const plan = planRun(seed, choices);
    console.log(describePlan(plan));
    const outcome = await runPlan({ mysql, kafka }, plan);
    console.log(`${describeOutcome(outcome)}\n`);
    outcomes.push(outcome);
  }
  await Promise.all([...processesOf(mysql), kafka].map((server) => server?.kill()));
  if (runs > 1) console.log(summarize(outcomes));
  const broken = outcomes.filter(({ violations }) => violations.length > 0).map(({ plan }) => plan.seed);
  failIfAny(broken);
}

async function breakRegions(database: ServersOptions["mysqlEngine"], first: number, runs: number): Promise<void> {
  await buildOrigin();
  await buildWorker();
  const [databases, broken]: [MysqlServer[], number[]] = [await together(2, () => startDatabase(database)), []];
  for (let seed = first; seed < first + runs; seed++) {
    const { summary, violations } = await runRegions(databases, seed);
    console.log(`Seed ${seed}: ${summary}. ${violations.length} violations.`);
    for (const { rule, detail } of violations.slice(0, VIOLATIONS_SHOWN)) console.log(`  ${rule}: ${detail}`);
    if (violations.length > 0) broken.push(seed);
  }
  await Promise.all(databases.flatMap(processesOf).map((server) => server.kill()));
  failIfAny(broken);
}

function failIfAny(brokenSeeds: number[]): void {
  if (brokenSeeds.length > 0) throw new Failure(`promises were broken with --seed ${brokenSeeds.join(", ")}`);
}
