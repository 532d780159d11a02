import { parseArgs } from "node:util";
import { attempt, Failure } from "../../stack/index.ts";
import { integerFlag } from "../flags.ts";

const TEST = "simulator::command::simulate";

export const help = `Runs the origins' protocol on a virtual clock, under faults that a seed picks, and checks the promises.

  --seed N        the first seed (1)
  --runs N        how many seeds in a row (1)
  --fault NAME    only this fault; docs/faults.md lists them
  --without NAME  takes a defence out, which must break a rule
  --regions       runs three regions, with partitions between them`;

export async function main(args: string[]): Promise<void> {
  const { values } = parseArgs({
    args,
    options: {
      seed: { type: "string", default: "1" },
      runs: { type: "string", default: "1" },
      fault: { type: "string" },
      without: { type: "string" },
      regions: { type: "boolean" },
    },
  });
  if (values.regions && values.fault) throw new Failure("--regions picks its own faults, so leave --fault out");
  const env = {
    SEAWALL_SEED: `${integerFlag("seed", values.seed, 0, 2 ** 48)}`,
    SEAWALL_RUNS: `${integerFlag("runs", values.runs, 1, 10_000_000)}`,
    ...(values.fault && { SEAWALL_FAULT: values.fault }),
    ...(values.without && { SEAWALL_WITHOUT: values.without }),
    ...(values.regions && { SEAWALL_REGIONS: "1" }),
  };
  const build = ["test", "--quiet", "--release", "-p", "seawall-origin", "--lib"];
  const { status } = await attempt(["cargo", ...build, "--", TEST, "--ignored", "--nocapture"], { env, show: "all" });
  if (status !== 0) throw new Failure("the simulation failed; --seed N repeats one run");
}
