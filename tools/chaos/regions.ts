// One seed on two regions, each with stores of its own: cut the link, kill one whole, and check that they converge.

import { setTimeout as sleep } from "node:timers/promises";
import {
  cutOff,
  eventually,
  type MysqlServer,
  type Process,
  type Region,
  startEdge,
  startRedis,
  startRegions,
  stopRegions,
} from "../stack/index.ts";
import { likeRegisters } from "./checks/register.ts";
import { checkCountRows, checkFinalState, checkLastReads, checkRedis } from "./checks/stores.ts";
import { seconds, violatedBy, type Violation } from "./checks/violation.ts";
import { Dice } from "./dice.ts";
import { AMOUNTS, type Door, type Episode, type History, isServed, ofKind, overlaps, REACTIONS } from "./history.ts";
import { Recorder } from "./recorder.ts";
import { readMysql, readRedis, type Snapshot } from "./snapshot.ts";

const LINK_DELAY_MS = 100;
const VISIT_GAP_MS = 8;
const CALM_MS = 2000;
/** The Worker has found a dead region out by now. */
const FAILOVER_MS = 6000;
const RECOVERY_MS = 60_000;
const COUNT_BOUND_MS = 2000;
const SUBJECTS = ["viral", "disputed-0", "disputed-1"];
const DOORS: Door[] = ["edge", "origin-0", "origin-1"];

export interface RegionsOutcome {
  summary: string;
  violations: Violation[];
}

/** Users who keep changing their minds through any door, and new ones on one post and on the long tail. */
async function sendClicks(recorder: Recorder, dice: Dice, stopped: AbortSignal): Promise<void> {
  const clicks: Promise<void>[] = [];
  for (let serial = 0; !stopped.aborted; await sleep(VISIT_GAP_MS)) {
    const [door, reaction] = [dice.pick(DOORS), dice.pick(REACTIONS)];
    const regular = `regular-${Math.floor(200 * dice.fraction())}`;
    const visits: [number, () => Promise<void>][] = [
      [2, () => recorder.click(door, dice.pick(SUBJECTS), regular, dice.chance(0.6) ? reaction : "nothing")],
      [1, () => recorder.click(door, "viral", `passer-${serial++}`, reaction)],
      [1, () => recorder.click(door, `tail-${Math.floor(1e5 ** dice.fraction())}`, `passer-${serial++}`, reaction)],
    ];
    clicks.push(dice.pickWeighted(visits)());
  }
  await Promise.all(clicks);
}

async function caughtUp(regions: readonly Region[], recorder: Recorder): Promise<void> {
  const since = recorder.now();
  for (const { site } of regions) {
    await eventually(async () => {
      const askedAt = recorder.now();
      return ((await site.client.status()).changes!.followers[0].lag_ms ?? Infinity) < askedAt - since;
    }, RECOVERY_MS);
  }
}

async function killWhole({ site }: Region, downMs: number): Promise<void> {
  const { mysql, redis } = site.servers;
  const all: Process[] = [...site.origins, mysql, ...redis.nodes];
  await Promise.all(all.map((server) => server.kill()));
  await sleep(downMs);
  await Promise.all([mysql, ...redis.nodes].map((server) => server.start()));
  await site.origins[0].start();
  await redis.healthy();
}

async function strike(regions: readonly Region[], recorder: Recorder, dice: Dice): Promise<Episode[]> {
  const episodes: Episode[] = [];
  const victim = dice.pick([0, 1]);
  const cut = (ways: readonly Region[]) => () => sleep(3000 + 9000 * dice.fraction()).finally(cutOff(ways));
  const faults: [Pick<Episode, "fault" | "absent">, () => Promise<void>][] = [
    [{ fault: "cut-link" }, cut(regions)],
    [{ fault: "cut-one-way" }, cut([dice.pick(regions)])],
    [{ fault: "kill-region", absent: DOORS[1 + victim] }, () => killWhole(regions[victim], FAILOVER_MS + 3000)],
  ];
  for (const [named, work] of dice.shuffle(faults)) {
    await sleep(CALM_MS);
    const start = recorder.now();
    await work();
    const end = recorder.now();
    await caughtUp(regions, recorder);
    episodes.push({ ...named, start, end, recovered: recorder.now() });
  }
  return episodes;
}

/** A cut link refuses nothing. A dead region fails only its own door, and the Worker's until that has noticed. */
function* checkService(history: History): Iterable<Violation> {
  const kills = history.episodes.filter(({ absent }) => absent);
  for (const click of ofKind(history, "click").filter((each) => !isServed(each))) {
    const isExcused = kills.some(({ absent, start, end, recovered }) => {
      if (click.door === absent) return overlaps(click, start, recovered + CALM_MS);
      const isChangingOver = overlaps(click, start, start + FAILOVER_MS) || overlaps(click, end - CALM_MS, recovered);
      return click.door === "edge" && isChangingOver;
    });
    if (!isExcused) yield violatedBy(click, "stays up", `answers a click with ${click.status}`);
  }
}

async function takeSnapshot({ site }: Region, door: Door): Promise<Snapshot> {
  const reader = new Recorder({ edge: site.client, "origin-0": site.client, "origin-1": site.client });
  await Promise.all(SUBJECTS.map((id) => reader.readCount(door, id)));
  const lastReads = reader.requests as Snapshot["lastReads"];
  return { ...(await readMysql(site, false)), lanes: await readRedis(site), lastReads };
}

function* checkAgreement([east, west]: Snapshot[]): Iterable<Violation> {
  const [one, other] = [east, west].map(
    ({ rows }) => new Set(rows.map(({ id, user, said, version }) => `${user} saying ${said} of ${id} at ${version}`)),
  );
  for (const row of one.symmetricDifference(other)) yield { rule: "regions agree", detail: `only one has ${row}` };
}

export async function runRegions(databases: readonly MysqlServer[], seed: number): Promise<RegionsOutcome> {
  const dice = new Dice(seed);
  // Otherwise a region that loses all its servers at once may lose likes that it has acknowledged.
  const config = {
    likes: { ack: "database" },
    namespaces: { goods: undefined, posts: { reactions: REACTIONS, max_amount: AMOUNTS.clap } },
  };
  const [east, west] = await Promise.all(
    databases.map(async (mysql) => ({ servers: { mysql, redis: await startRedis("cluster") }, config })),
  );
  const regions = await startRegions({ east, west }, LINK_DELAY_MS);
  const listed = regions.map(({ site }, index) => ({ urls: [site.client.url], latitude: 0, longitude: 90 * index }));
  const edge = await startEdge(regions[0].site, { vars: { ORIGIN_URLS: "", REGIONS: JSON.stringify(listed) } });
  try {
    const recorder = new Recorder({
      edge: edge.client,
      "origin-0": regions[0].site.client,
      "origin-1": regions[1].site.client,
    });
    const stop = new AbortController();
    const traffic = sendClicks(recorder, dice.fork(), stop.signal);
    const episodes = await strike(regions, recorder, dice).finally(() => stop.abort());
    await traffic;
    for (const { site } of regions) await site.client.drain();
    await caughtUp(regions, recorder);
    for (const { site } of regions) await site.client.drain();
    await sleep(COUNT_BOUND_MS);

    const history: History = { likersBefore: new Map(), requests: recorder.requests, episodes };
    const snapshots = await Promise.all(regions.map((region, index) => takeSnapshot(region, DOORS[1 + index])));
    const likes = likeRegisters(history);
    const inEach = snapshots.flatMap((each) => [
      checkFinalState(history, likes, each),
      checkCountRows(each),
      checkRedis(each),
      checkLastReads(each),
    ]);
    const violations = [checkService(history), checkAgreement(snapshots), ...inEach].flatMap((found) => [...found]);
    const recoveries = episodes.map(
      ({ fault, end, recovered }) => `${fault}, caught up ${seconds(recovered - end)} later`,
    );
    const served = history.requests.filter(isServed).length;
    return { summary: `${served} of ${history.requests.length} clicks served; ${recoveries.join("; ")}`, violations };
  } finally {
    await Promise.all([edge.kill(), stopRegions(regions)]);
    await Promise.all([east, west].flatMap(({ servers }) => servers.redis.nodes.map((node) => node.kill())));
  }
}
