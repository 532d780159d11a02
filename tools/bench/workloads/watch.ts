import { setTimeout as sleep } from "node:timers/promises";
import type { Connection } from "mysql2/promise";
import { Failure, together, untilFollowed, WATCHED_SHOP } from "../../stack/index.ts";
import { cpuMicroseconds } from "../cpu.ts";
import { sqlLoad } from "../load/sql.ts";
import { peakMemoryBytes } from "../memory.ts";
import { alternate, type Benchmark, latencies, type Sample } from "../method.ts";
import { type Rig, withRig } from "../rig.ts";

const SECONDS = 10;
const ROWS = 10_000;
const UPDATES_PER_SECOND = 1000;
const WRITERS = 16;
/** One update in this many is timed, by reading its item until it is new. */
const TIMED_ONE_IN = 25;
const POLL_MS = 5;
const GIVE_UP_MS = 10_000;

let updates = 0;

async function timeUpdate({ site }: Rig, id: string, name: string, update: () => Promise<unknown>): Promise<number> {
  (await site.client.item(id, "goods")).ok();
  await update();
  const committedMs = performance.now();
  while ((await site.client.item(id, "goods")).json<{ name: string }>().name !== name) {
    if (performance.now() - committedMs > GIVE_UP_MS) throw new Failure(`the update of ${id} never showed`);
    await sleep(POLL_MS);
  }
  return performance.now() - committedMs;
}

/** Each update is a transaction of its own, and they are sent on time, whatever the replies do. */
async function updateSteadily(rig: Rig, seconds: number): Promise<Sample> {
  const writers = await together(WRITERS, () => rig.mysql.connect("shop"));
  const [timed, others]: Promise<any>[][] = [[], []];
  const startedMs = performance.now();
  for (let sent = 0; sent < seconds * UPDATES_PER_SECOND; await sleep(1)) {
    for (; sent < ((performance.now() - startedMs) * UPDATES_PER_SECOND) / 1000; sent++) {
      const [id, name, writer] = [`g${updates % ROWS}`, `name ${updates++}`, writers[sent % WRITERS]];
      const update = (): Promise<unknown> => writer.query("UPDATE goods SET name = ? WHERE id = ?", [name, id]);
      if (sent % TIMED_ONE_IN === 0) timed.push(timeUpdate(rig, id, name, update));
      else others.push(update());
    }
  }
  await Promise.all(others);
  const rate = (1000 * (timed.length + others.length)) / (performance.now() - startedMs);
  const timesMs = await Promise.all(timed);
  for (const writer of writers) writer.destroy();
  return { rate, ...latencies(timesMs), memoryBytes: peakMemoryBytes(rig.origin) };
}

/** The origin's CPU time for each row that is written to another table, less what it uses while idle. */
async function unwatchedCost(rig: Rig, rowsEach: number, seconds: number): Promise<number> {
  const perSecond = async (work: () => Promise<unknown>): Promise<number> => {
    const [before, startedMs] = [cpuMicroseconds([rig.origin]), performance.now()];
    await work();
    return (1000 * (cpuMicroseconds([rig.origin]) - before)) / (performance.now() - startedMs);
  };
  const insert = `INSERT INTO shop.visits (page) VALUES ${Array(rowsEach).fill("(REPEAT('x', 100))")}`;
  const write = (connection: Connection): Promise<unknown> => connection.query(insert);
  await rig.site.client.drain();
  const idle = await perSecond(() => sleep(seconds * 1000));
  let rate = 0;
  const busy = await perSecond(async () => ({ rate } = await sqlLoad(rig, WRITERS, seconds, write)));
  await untilFollowed(rig.site);
  return (busy - idle) / (rate * rowsEach);
}

export const watch: Benchmark = {
  title: "From a commit on a watched table to the new item",
  needs: [],
  run: (plan) =>
    withRig({ config: { namespaces: WATCHED_SHOP } }, async (rig) => {
      const rows = Array.from({ length: ROWS }, (_, index) => [`g${index}`]);
      await rig.mysql.sql(
        "INSERT INTO goods (id) VALUES ?; CREATE TABLE visits (id SERIAL, page TEXT)",
        [rows],
        "shop",
      );
      await untilFollowed(rig.site);
      const [ours] = await alternate(plan, SECONDS, (seconds) => updateSteadily(rig, seconds));
      const figures = [{ name: "From a commit to the new item, p99", value: ours.p99Ms, unit: "ms", atMost: 250 }];
      for (const rowsEach of [1, 100]) {
        const value = await unwatchedCost(rig, rowsEach, plan.quick ? 3 : SECONDS);
        figures.push({ name: `An unwatched row, ${rowsEach} to a transaction`, value, unit: "µs", atMost: 5 });
      }
      return { rates: [{ name: "Seawall", unit: "updates", ...ours }], figures };
    }),
};
