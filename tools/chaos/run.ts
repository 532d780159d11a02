// One seed: start, load, break, stop, look, check.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, type Site } from "../stack/index.ts";
import { check } from "./checks/index.ts";
import { ITEM_BOUND_MS } from "./checks/reads.ts";
import type { Violation } from "./checks/violation.ts";
import { Dice } from "./dice.ts";
import { playEpisodes } from "./episode.ts";
import { type Door, type History, REACTIONS } from "./history.ts";
import { Recorder } from "./recorder.ts";
import { doorsOf, type Lasting, processesOf, type Rig, startRig, stopRig } from "./rig/rig.ts";
import { SABOTAGES } from "./rig/sabotage.ts";
import type { Plan } from "./schedule.ts";
import { readMysql, readRedis, type Snapshot } from "./snapshot.ts";
import { HOT, ITEMS, LIKERS_BEFORE, SUBJECTS, Workload } from "./workload.ts";

const WARM_UP_MS = 2000;
const BATCH = 500;

export interface Outcome {
  plan: Plan;
  history: History;
  violations: Violation[];
}

/** The likes from before the run end up in MySQL alone, as if they were old. */
async function furnish(site: Site): Promise<void> {
  const origin = await site.origins[0].start();
  const likes = [...LIKERS_BEFORE].flatMap(([id, users]) =>
    users.map((user) => ({ ns: "posts", id, user, liked: true })),
  );
  await eventually(async () => {
    while (likes.length > 0) {
      const results = await origin.client.batch(likes.slice(0, BATCH));
      if (results.some((result) => "error" in result)) return false;
      likes.splice(0, BATCH);
    }
    return true;
  });
  await origin.client.drain();
  await origin.stop();
  await site.servers.redis.onPrimaries("FLUSHALL");
}

async function takeSnapshot(rig: Rig, plan: Plan): Promise<Snapshot> {
  const lanes = await readRedis(rig.site);
  const [stored] = await Promise.all([readMysql(rig.site, plan.watch), sleep(ITEM_BOUND_MS)]);
  const doors = doorsOf(rig);
  const reader = new Recorder(doors);
  for (const door of Object.keys(doors) as Door[]) {
    await Promise.all([
      ...SUBJECTS.map((id) => reader.readCount(door, id)),
      ...ITEMS.map((id) => reader.readItem(door, id)),
    ]);
  }
  return { ...stored, lanes, lastReads: reader.requests as Snapshot["lastReads"] };
}

async function play(rig: Rig, plan: Plan): Promise<History> {
  const dice = new Dice(plan.seed);
  const recorder = new Recorder(doorsOf(rig), plan.watch ? rig.site : undefined);
  const history: History = { likersBefore: LIKERS_BEFORE, requests: recorder.requests, episodes: [] };
  const workload = new Workload(recorder, dice.fork(), plan.reactions ? REACTIONS : ["up"]);
  workload.start();
  try {
    await sleep(WARM_UP_MS);
    if (plan.heavy) history.heavyLikesPerSecond = await workload.saturate(rig.site);
    for (const left = [...plan.faults]; left.length > 0;) {
      const names = left.splice(0, plan.inARow && history.episodes.length === 0 ? 2 : 1);
      history.episodes.push(
        ...(await playEpisodes(names, { rig, ack: plan.ack, dice: dice.fork() }, recorder, plan.heavy)),
      );
    }
    await rig.redis.healthy();
  } finally {
    await workload.stop();
  }
  return history;
}

export async function runPlan(lasting: Lasting, plan: Plan): Promise<Outcome> {
  const rig = await startRig(lasting, plan, async (site, machines) => {
    await furnish(site);
    if (plan.without) await SABOTAGES[plan.without].apply(site, machines);
  });
  try {
    for (const id of HOT) (await rig.site.client.admin("PUT", `/admin/hot/posts/${id}?rate=100000`)).ok();
    const history = await play(rig, plan);
    writeFileSync(join(rig.place.folder, "history.json"), JSON.stringify(history));
    const violations: Violation[] = [];
    await rig.site.client
      .drain()
      .catch(() => violations.push({ rule: "recovers", detail: "the backlog never emptied" }));
    for (const { name, running } of processesOf(rig)) {
      if (!running) violations.push({ rule: "stays up", detail: `${name} died by itself` });
    }
    return { plan, history, violations: [...violations, ...check(history, await takeSnapshot(rig, plan))] };
  } finally {
    await stopRig(rig);
  }
}
