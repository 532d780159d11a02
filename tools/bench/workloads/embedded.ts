import { setTimeout as sleep } from "node:timers/promises";
import { fresh, type Origin } from "../../stack/index.ts";
import { memoryBytes } from "../memory.ts";
import { type Benchmark, MEGABYTE, ratio } from "../method.ts";
import { withRig } from "../rig.ts";
import { feedAndPeer } from "./feed.ts";
import { signedLikesAndPeer } from "./signed-likes.ts";

const EMBEDDED = { database: "sqlite", redis: false } as const;
const IDLE_MS = 5000;

/** An origin's memory a while after its last request, which is a like. */
async function idleMb(origin: Origin): Promise<number> {
  (await origin.client.like(fresh(), fresh())).ok();
  await sleep(IDLE_MS);
  return memoryBytes(origin) / MEGABYTE;
}

export const embedded: Benchmark = {
  title: "B4 and B8 on SQLite with no Redis, and the memory of an idle origin",
  needs: ["wrk", "webdis"],
  async run(plan) {
    const [likes, webdis] = await withRig(EMBEDDED, (rig) => signedLikesAndPeer(plan, rig));
    return withRig(EMBEDDED, async (rig) => {
      const [pages, mysql] = await feedAndPeer(plan, rig);
      const afterLoadMb = await idleMb(rig.origin);
      await rig.origin.stop();
      const afterStartMb = await idleMb(await rig.origin.start());
      return {
        rates: [{ ...likes, name: "Seawall, embedded" }, webdis, { ...pages, name: "Seawall, embedded" }, mysql],
        figures: [
          ratio("Signed likes against webdis, embedded", likes, webdis, 0.4),
          ratio("Feed pages against MySQL, embedded", pages, mysql, 2),
          { name: "Idle memory after a start, embedded", value: afterStartMb, unit: "MB", atMost: 64 },
          { name: "Idle memory after the feed's load, embedded", value: afterLoadMb, unit: "MB" },
        ],
      };
    });
  },
};
