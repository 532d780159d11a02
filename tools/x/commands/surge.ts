import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { Failure, OriginClient, ROOT } from "../../stack/index.ts";
import { Crowd } from "../demo/crowd.ts";
import { VIRAL_POST } from "../demo/seed.ts";
import { integerFlag } from "../flags.ts";

const MOST_SECONDS = 300;
const MOST_RATE = 10_000;
const REPORT_MS = 1_000;

interface HotKey {
  ns: string;
  id: string;
  replicas: number;
}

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
  const { origin, edgeUrl } = await findStack(values.dir);

  console.log(`posts/${VIRAL_POST} goes viral for ${seconds} s. Watch ${edgeUrl}/demo and ${origin.adminUrl}/\n`);
  const crowd = new Crowd(origin, edgeUrl, VIRAL_POST);
  const ended = crowd.run(rate, seconds * 1_000).then(() => true);
  let promoted = false;
  for (let over = false; !over;) {
    over = await Promise.race([ended, sleep(REPORT_MS, false)]);
    const hot = await findHotKey(origin);
    promoted ||= hot !== undefined;
    const counts = Object.entries(crowd.done).map(([name, count]) => `${`${count}`.padStart(7)} ${name}`);
    console.log(`${counts.join(" ")}   ${hot ? `promoted, with ${hot.replicas} replicas` : "not promoted"}`);
  }
  console.log(
    promoted
      ? "\nThe surge is over. The post is demoted once it has stayed quiet for hot.cool_down."
      : "\nThe surge is over. Its reads never reached hot.threshold: raise --rate, or free this machine's CPU.",
  );
}

async function findStack(folder: string): Promise<{ origin: OriginClient; edgeUrl: string }> {
  const file = join(folder, "stack.json");
  const absent = new Failure(`no stack is running in ${folder}; start ./x dev, or choose another --dir`);
  if (!existsSync(file)) throw absent;
  const { edge, origins, service_token: service, admin_token: admin } = JSON.parse(readFileSync(file, "utf8"));
  const origin = new OriginClient(origins[0].url, origins[0].admin_url, { service, admin, jwt: "", visitor: "" });
  // A stack that was killed leaves its file behind, and something else may have its ports by now.
  await origin.backlog().catch(() => Promise.reject(absent));
  return { origin, edgeUrl: edge };
}

/** Finds nothing while the origin is down, since stopping servers during a surge is part of the demo. */
async function findHotKey(origin: OriginClient): Promise<HotKey | undefined> {
  const listed = origin.admin("GET", "/admin/hot").then((reply) => reply.json<{ keys: HotKey[] }>().keys);
  return (await listed.catch(() => [])).find(({ ns, id }) => ns === "posts" && id === VIRAL_POST);
}
