import { setTimeout as sleep } from "node:timers/promises";
import { seededRandom, together } from "../../stack/index.ts";
import { sampleItem, zipf } from "../load/items.ts";
import { SLOT, wrk } from "../load/wrk.ts";
import { alternate, type Benchmark, sum, withGrowth } from "../method.ts";
import { type Rig, withRig } from "../rig.ts";

const SECONDS = 10;
const HOT_SHARE = 0.68;
const UPDATES_PER_SECOND = 10;
const DRAWN_READS = 1_000_000;
const ROWS_PER_INSERT = 1000;
const PATH = `/v1/items/posts/${SLOT}`;

/** Fills the table as a restore from backup would: with no origin running and nothing in Redis. */
async function storeItems({ site, origin, redis }: Rig, ids: string[]): Promise<void> {
  await origin.stop();
  const body = sampleItem(0);
  const insert = (batch: number): Promise<unknown> => {
    const rows = ids.slice(batch * ROWS_PER_INSERT, (batch + 1) * ROWS_PER_INSERT).map((id) => ["posts", id, body]);
    return site.sql("INSERT INTO items (ns, id, body) VALUES ?", [rows]);
  };
  await together(Math.ceil(ids.length / ROWS_PER_INSERT), insert, 2);
  await redis.onPrimaries("FLUSHALL");
  await origin.start();
}

async function updateItems({ site }: Rig, seconds: number, draw: () => string): Promise<void> {
  const count = seconds * UPDATES_PER_SECOND;
  const update = async (index: number): Promise<void> => {
    await sleep((index * 1000) / UPDATES_PER_SECOND);
    await site.client.putItem(draw(), sampleItem(Date.now()));
  };
  await together(count, update, count);
}

/** By MySQL's own count, which takes in the rows that the updates read too. */
async function itemRowsRead({ site }: Rig): Promise<number> {
  const [{ fetched }] = await site.sql<{ fetched: number }>(
    `SELECT count_fetch AS fetched FROM performance_schema.table_io_waits_summary_by_table
     WHERE object_schema = DATABASE() AND object_name = 'items'`,
  );
  return Number(fetched);
}

export const skewedReads: Benchmark = {
  title: "68% of reads on one item and the rest by Zipf, with 10 updates a second",
  needs: ["wrk"],
  run: (plan) =>
    withRig({}, async (rig) => {
      const { origin, redis } = rig;
      const tail = Array.from({ length: plan.quick ? 20_000 : 100_000 }, (_, rank) => `item${rank}`);
      const ids = ["hot", ...tail];
      await storeItems(rig, ids);
      await wrk(origin, { path: PATH, values: ids, limit: ids.length, connections: 16 });

      const random = seededRandom(6);
      const drawRank = zipf(tail.length, random);
      const draw = (): string => (random() < HOT_SHARE ? "hot" : tail[drawRank()]);
      const values = Array.from({ length: DRAWN_READS }, draw);
      const primaries = await redis.primaries();
      const counters = (): Promise<number[]> =>
        Promise.all([
          itemRowsRead(rig),
          origin.client.metric("seawall_mysql_queries_total", { purpose: "items" }),
          ...primaries.map(async (node) => Number((await node.info("stats")).total_commands_processed)),
        ]);

      const [ours] = await alternate(plan, SECONDS, async (seconds) => {
        const [[sample], [rows, queries, ...commands]] = await withGrowth(counters, () =>
          Promise.all([wrk(origin, { path: PATH, values, seconds }), updateItems(rig, seconds, draw)]),
        );
        return {
          ...sample,
          // A query may read several rows, or none: the worse count is taken.
          mysqlPercent: (100 * Math.max(rows, queries)) / sample.requests,
          imbalance: (Math.max(...commands) * commands.length) / sum(commands),
        };
      });
      return {
        rates: [{ name: "Seawall", unit: "reads", ...ours }],
        figures: [
          { name: "Reads that reach MySQL", value: ours.mysqlPercent, unit: "%", atMost: 0.04 },
          { name: "Busiest Redis primary against the mean", value: ours.imbalance, unit: "×", atMost: 1.3 },
        ],
      };
    }),
};
