// With one lane SQL can make the rows without knowing the hash, and the whole million lands on one Redis.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { eventually, eventuallyEqual, type LikeResult, serversForFile } from "../../tools/stack/index.ts";
import { age, headOf, keysOf, medianMs, siteForTest } from "./rig.ts";

const MILLION = 1_000_000;
const LIKE_MS = 100;
/** Redis's own default for the slow log. */
const SLOW_MICROSECONDS = 10_000;
const LOAD_MS = 300_000;

type SlowEntry = [id: number, time: number, microseconds: number, args: string[]];

const servers = await serversForFile("single");
const { redis, mysql } = servers;

/** The slow log keeps a command's first arguments, and says how many more it had. */
function argumentCount([, , , args]: SlowEntry): number {
  return args.length + Number(/(\d+) more arguments/.exec(args.at(-1)!)?.[1] ?? 0);
}

async function rowsRead(): Promise<number> {
  const [{ Value }] = await mysql.sql("SHOW GLOBAL STATUS LIKE 'Innodb_rows_read'");
  return Number(Value);
}

test("a swept subject with a million likes takes a like at once, and loads without blocking Redis", async (context) => {
  const site = await siteForTest(context, servers, { config: { likes: { lanes: 1 } } });
  const { client } = site;
  await site.sql(readFileSync(join(import.meta.dirname, "large-subject.sql"), "utf8"));
  await redis.command("CONFIG", "SET", "slowlog-log-slower-than", 500, "slowlog-max-len", 50_000);
  const headField = async (name: "loaded" | "likes" | "cursor") => (await headOf(site, "viral"))[name];
  let likes = MILLION;
  const like = async (): Promise<void> => {
    const reply = await client.like("viral", `new${++likes}`);
    assert.deepEqual(reply.json(), { liked: true, changed: true, count: likes });
  };

  const rowsBefore = await rowsRead();
  const coldMs = await medianMs(7, like);
  assert.ok((await rowsRead()) - rowsBefore < 1000);
  assert.equal(await headField("cursor"), "");

  // The eighth makes it busy, and so worth loading.
  await like();
  await eventually(async () => (await headField("cursor")) !== "");
  const loadingMs = await medianMs(21, like);
  // One of these is behind the load's cursor, and the other ahead of it.
  for (const user of ["u1000000", "u1999999"]) {
    assert.equal((await client.like("viral", user, false)).json<LikeResult>().count, --likes);
  }
  assert.equal(await headField("loaded"), false);
  await eventuallyEqual(() => headField("loaded"), true, LOAD_MS);
  await client.drain();
  assert.equal(await headField("likes"), likes);
  assert.equal(await client.liked("viral", "u1999999"), false);
  assert.equal(await client.liked("viral", "u1999998"), true);

  await age(site, "viral");
  await eventuallyEqual(() => keysOf(site, "[hm]*", "viral"), []);
  await eventuallyEqual(() => client.count("viral"), likes);

  // The log measures by the wall clock, so a busy machine makes a few calls slow. The work in each is what is bounded.
  const calls = (await redis.command<SlowEntry[]>("SLOWLOG", "GET", -1)).filter(([, , , [name]]) => name !== "KEYS");
  const slow = calls.filter(([, , microseconds]) => microseconds > SLOW_MICROSECONDS);
  context.diagnostic(`a like: ${coldMs.toFixed(1)} ms when swept, ${loadingMs.toFixed(1)} ms while loading`);
  context.diagnostic(`${slow.length} of the ${calls.length} calls in the slow log took more than 10 ms`);
  assert.ok(coldMs < LIKE_MS && loadingMs < LIKE_MS);
  assert.ok(Math.max(...calls.map(argumentCount)) < 2100);
  assert.ok(slow.length < MILLION / 500 / 4);
});
