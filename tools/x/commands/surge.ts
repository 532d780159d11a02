import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { call, Failure, ROOT, run } from "../../stack/index.ts";
import { integerFlag } from "../flags.ts";

const MOST_SECONDS = 300;
const MOST_RATE = 10_000;

export const help = `Makes one demo post go viral on the stack that ./x dev is running.

  --dir DIR     that stack's folder (.stack)
  --seconds N   for how long, up to ${MOST_SECONDS} (45)
  --rate N      reads a second, up to ${MOST_RATE}, with a like for every tenth (3000)`;

export async function main(args: string[]): Promise<void> {
  const { values } = parseArgs({
    args,
    options: {
      dir: { type: "string", default: join(ROOT, ".stack") },
      seconds: { type: "string", default: "45" },
      rate: { type: "string", default: "3000" },
    },
  });
  const seconds = integerFlag("seconds", values.seconds, 1, MOST_SECONDS);
  const rate = integerFlag("rate", values.rate, 1, MOST_RATE);

  const file = join(values.dir, "stack.json");
  const absent = new Failure(`no stack is running in ${values.dir}; start ./x dev, or choose another --dir`);
  if (!existsSync(file)) throw absent;
  const { edge, origins, admin_token: token, seawall } = JSON.parse(readFileSync(file, "utf8"));
  // A stack that was killed leaves its file behind, and something else may have its ports by now.
  const status = await call("GET", `${origins[0].admin_url}/admin/status`, { token }).catch(() => undefined);
  if (status?.status !== 200) throw absent;

  const [binary, , config] = seawall;
  const flags = [`--origin=${config}`, `--edge-port=${new URL(edge).port}`, `--seconds=${seconds}`, `--rate=${rate}`];
  await run([binary, "demo", "surge", ...flags], { show: "all" });
}
