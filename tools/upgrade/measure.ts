// Times an upgrade of a large site, from the signal that stops the old origin to the first like on the new one.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { loadavg } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { spawnGroup } from "../stack/child.ts";
import {
  eventually,
  type Origin,
  run,
  scratchPlace,
  type Site,
  startServers,
  startSite,
  together,
  whileFrozen,
} from "../stack/index.ts";
import { LARGE_DATABASE, LIKES_PER_SUBJECT } from "./large-database.ts";
import { goBack } from "./way-back.ts";

const BATCH = 1_000;
/** The outboxes hold one operation for each hundred likes, on one subject in a hundred. */
const BACKLOG_SHARE = 100;
/** The backlog includes the job that fills the lists' windows, which visits every subject and rests between its steps. */
const PATIENCE_MS_PER_SUBJECT = 10;

/** Each figure by its name, in the order in which they were taken. */
export type Figures = Map<string, string>;

const secondsSince = (start: number): string => `${((performance.now() - start) / 1000).toFixed(1)} s`;

async function timed(figures: Figures, name: string, work: () => Promise<unknown>): Promise<void> {
  const start = performance.now();
  await work();
  figures.set(name, secondsSince(start));
}

async function fillOutboxes(old: Origin, likes: number): Promise<void> {
  const subjects = likes / LIKES_PER_SUBJECT / BACKLOG_SHARE;
  const id = (n: number) => `post-${`${(n % subjects) * BACKLOG_SHARE + 1}`.padStart(8, "0")}`;
  const fill = (batch: number) => {
    const numbers = Array.from({ length: BATCH }, (_, index) => batch * BATCH + index);
    const ops = numbers.map((n) => ({ ns: "posts", id: id(n), user: `late-${n}`, liked: true }));
    return eventually(async () => (await old.client.batch(ops)).every((result) => !("error" in result)));
  };
  await together(likes / BACKLOG_SHARE / BATCH, fill, 1);
}

/** Runs `migrate`, and `onceOpen` when it says that origins can start. A step lasts from its line to the next. */
async function migrate({ seawall }: Origin, figures: Figures, onceOpen: () => Promise<void>): Promise<void> {
  const child = await spawnGroup([...seawall, "migrate"], ["ignore", "ignore", "pipe"], {});
  const began = performance.now();
  let [peakKb, step, start, opened] = [0, "Connecting", began, Promise.resolve()];
  const watch = setInterval(() => {
    const status = child.exitCode === null ? readFileSync(`/proc/${child.pid}/status`, "utf8") : "";
    peakKb = Number(/VmHWM:\s+(\d+)/.exec(status)?.[1] ?? peakKb);
  }, 20);
  const next = (line: string): void => {
    figures.set(`- ${step}`, secondsSince(start));
    [step, start] = [line.replace(/\.\.\.$/, ""), performance.now()];
    if (!line.startsWith("Origins can start")) return;
    figures.set("`migrate`, until origins can start", secondsSince(began));
    opened = onceOpen();
  };
  createInterface(child.stderr!).on("line", next);
  await once(child, "close").finally(() => clearInterval(watch));
  assert.equal(child.exitCode, 0, step);
  next("");
  await opened;
  figures.set("Peak memory of `migrate`", `${(peakKb / 1024).toFixed(1)} MiB`);
}

async function drain({ client }: Origin, subjects: number): Promise<void> {
  await client.untilStatus(({ backlog }) => backlog === 0, subjects * PATIENCE_MS_PER_SUBJECT);
  await client.drain();
}

async function countRows(site: Site): Promise<{ likes: number; tombstones: number; totals: number }> {
  const [row] = await site.sql<{ likes: number; tombstones: number; totals: number }>(`SELECT
    (SELECT SUM(liked) FROM likes) AS likes,
    (SELECT COUNT(*) FROM tombstones) AS tombstones,
    (SELECT SUM(total) FROM subjects) AS totals`);
  return row;
}

/** `data` is a folder from `largeDatabase`. It is copied, and MySQL runs on the copy with its usual durability. */
export async function measure(released: string, data: string, likes: number): Promise<Figures> {
  const [place, figures] = [scratchPlace(), new Map<string, string>()];
  await run(["cp", "-r", data, join(place.folder, "mysql")]);
  await run(["sync", "--file-system", place.folder]);
  const servers = await startServers({ place });
  const site = await startSite(servers, { name: LARGE_DATABASE, origins: 0 });
  const [old, origin] = [await site.addOrigin({ binary: released }), await site.addOrigin()];
  const before = await countRows(site);
  const backlog = likes / BACKLOG_SHARE;
  figures.set("Likes", before.likes.toLocaleString("en"));
  figures.set("Tombstones", before.tombstones.toLocaleString("en"));
  figures.set("Operations in the outboxes", backlog.toLocaleString("en"));

  const stopped = await whileFrozen([servers.mysql], async () => {
    await fillOutboxes(await old.start(), likes);
    const keys = await servers.redis.onPrimaries<number>("DBSIZE");
    figures.set("Keys in Redis", keys.reduce((sum, each) => sum + each).toLocaleString("en"));
    figures.set("Load average before the stop", loadavg()[0].toFixed(1));
    const signalled = performance.now();
    await timed(figures, "Stopping the old origin", () => old.stop());
    return signalled;
  });
  await migrate(origin, figures, async () => {
    await origin.start();
    await eventually(async () => (await origin.client.like("post-00000000", "first")).ok());
    figures.set("The whole stop, from SIGTERM to the first like", secondsSince(stopped));
  });
  console.error("The new origin is up. Waiting for it to fill the lists' windows.");
  await timed(figures, "From then to a backlog of 0", () => drain(origin, likes / LIKES_PER_SUBJECT));

  const wanted = { ...before, likes: before.likes + backlog + 1, totals: before.totals + backlog + 1 };
  assert.deepEqual(await countRows(site), wanted);
  await origin.stop();
  await timed(figures, "Going back", () => run([...origin.seawall, "migrate", "--redis=off"]).then(() => goBack(site)));
  assert.deepEqual(await countRows(site), wanted);
  await Promise.all([servers.mysql, ...servers.redis.nodes].map((server) => server.kill()));
  return figures;
}
