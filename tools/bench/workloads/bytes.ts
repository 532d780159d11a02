import { commitZipfLikes } from "../load/long-tail.ts";
import { redisDataBytes } from "../memory.ts";
import { type Benchmark, type Figure, sum } from "../method.ts";
import { type Rig, withRig } from "../rig.ts";

const LIKES = 204_800;

interface Spread {
  name: string;
  subjects: number;
  mostRedisBytes: number;
}

const SPREADS: Spread[] = [
  { name: "one post", subjects: 1, mostRedisBytes: 65 },
  { name: "long tail", subjects: 100_000, mostRedisBytes: 160 },
];

/** The tables are rebuilt first, since the room that page splits leave differs from run to run. */
async function mysqlBytes({ site, mysql }: Rig): Promise<number> {
  const tables = (await site.sql("SHOW TABLES")).map((row) => `\`${Object.values(row)[0]}\``);
  await site.sql(`OPTIMIZE TABLE ${tables}`);
  const indexes = await mysql.sql<{ bytes: number }>(
    "SELECT stat_value * @@innodb_page_size AS bytes FROM mysql.innodb_index_stats " +
      "WHERE database_name = ? AND stat_name = 'n_leaf_pages'",
    [site.name],
  );
  return sum(indexes.map(({ bytes }) => Number(bytes)));
}

async function growth(rig: Rig, { name, subjects, mostRedisBytes }: Spread): Promise<Figure[]> {
  const [redisBefore, mysqlBefore] = [await redisDataBytes(rig.redis), await mysqlBytes(rig)];
  await commitZipfLikes(rig, subjects, LIKES);
  const [redisAfter, mysqlAfter] = [await redisDataBytes(rig.redis), await mysqlBytes(rig)];
  return [
    {
      name: `Redis per like, ${name}`,
      value: (redisAfter - redisBefore) / LIKES,
      unit: "bytes",
      atMost: mostRedisBytes,
    },
    { name: `MySQL per like, ${name}`, value: (mysqlAfter - mysqlBefore) / LIKES, unit: "bytes" },
  ];
}

export const bytes: Benchmark = {
  title: "The room that a plain like takes in Redis and in MySQL",
  needs: ["wrk"],
  async run() {
    const figures: Figure[] = [];
    for (const spread of SPREADS) figures.push(...(await withRig({}, (rig) => growth(rig, spread))));
    return { rates: [], figures };
  },
};
