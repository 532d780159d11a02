// A deployment with something of all that is stored, and the check that a copy of it is whole.

import assert from "node:assert/strict";
import { type Config, eventuallyEqual, type Site } from "../../tools/stack/index.ts";
import { mergeConfigs } from "../../tools/stack/config.ts";
import { hotKeys } from "../origin/hot.ts";
import { numbered, visitorToken, VOTES } from "../origin/rig.ts";
import { csv, importText, seawall } from "../origin/transfer.ts";

const ODD = "/blog/文章 '\\";
const LARGE = { text: "x".repeat(1_000_000) };
const FANS = numbered("fan", 300);
const TAIL = 12_000;

const TABLES = [
  "SELECT ns, id, visitor, user, version, liked, liked_at, reaction, amount FROM likes",
  "SELECT version, ns, id, visitor, user FROM tombstones",
  "SELECT ns, id, base, base_version, likes, total, rank_30d FROM subjects WHERE revision > 0 OR base > 0",
  "SELECT ns, id, score FROM scores",
  "SELECT kind, name, value, version FROM facts",
  "SELECT ns, id, LENGTH(body) AS size FROM items",
];

function withReactions(reactions: string[]): Config {
  return { namespaces: { votes: mergeConfigs(VOTES, { reactions }) } };
}

export async function furnish(site: Site): Promise<void> {
  const { client, origins } = site;
  await origins[0].stop();
  origins[0].configure(withReactions(["up", "down", "clap"]));
  await origins[0].start();
  (await client.admin("POST", "/admin/subjects/posts/renamed/merge", { into: "viral" })).ok();
  (await client.admin("PUT", "/admin/bans/bot")).ok();
  (await client.react("a", "ann", { reaction: "clap", amount: 4 }, "votes")).ok();
  await client.likeAll("viral", FANS);
  await client.likeAll("viral", FANS.slice(0, 50), false);
  (
    await client.call("PUT", `/v1/likes/posts?id=${encodeURIComponent(ODD)}`, { token: await visitorToken(client) })
  ).ok();
  await importText(
    site,
    csv("ns,id,user", TAIL, (index) => `goods,tail${index % 4000},old${index}`),
  );
  await importText(site, "ns,id,count\nposts,viral,1000\nposts,unliked,7\n");
  for (const id of numbered("item", 40)) await client.putItem(id, { id });
  await client.putItem(ODD, LARGE);
  await client.drain();
}

async function contents(site: Site): Promise<string[][]> {
  const tables = await Promise.all(TABLES.map((select) => site.sql(select)));
  return tables.map((rows) => rows.map((row) => JSON.stringify(row)).toSorted());
}

/** Runs `seawall copy` into the first origin's config of `target`. */
export function copy(source: Site, target: Site) {
  return source.origins[0].cli("copy", "--to", target.origins[0].configFile);
}

/** Copies what `furnish` has stored, and starts the target. */
export async function assertCopies(source: Site, target: Site): Promise<void> {
  (await source.client.admin("PUT", "/admin/hot/posts/viral?rate=5000")).ok();
  target.origins[0].configure(withReactions(["clap", "down", "up"]));
  const { status, stdout, stderr } = await copy(source, target);
  assert.equal(status, 0, stderr);
  assert.match(stdout, /12302 likes and unlikes\n +2 imported totals\n +41 items/);
  const expected = await contents(target);
  await eventuallyEqual(() => contents(source), expected);

  const { client } = await target.origins[0].start();
  assert.deepEqual([await client.count("viral"), await client.count(ODD), await client.count("unliked")], [1250, 1, 7]);
  assert.deepEqual([await client.liked("viral", FANS[49]), await client.liked("viral", FANS[50])], [false, true]);
  assert.deepEqual(await client.tally("a", "votes"), { count: 1, reactions: { up: 0, down: 0, clap: 4 }, score: 4 });
  assert.deepEqual([await client.count("renamed"), (await client.like("a", "bot")).status], [1250, 403]);
  assert.deepEqual((await client.item(ODD)).json(), LARGE);
  await client.drain();
  assert.match(await seawall(target, "reconcile", "--all"), /repaired 0\./);
  // The tombstones still outrank an import.
  await importText(target, `ns,id,user\nposts,viral,${FANS[0]}\n`);
  assert.equal(await client.liked("viral", FANS[0]), false);
  if (source.usesRedis && target.usesRedis) await eventuallyEqual(async () => (await hotKeys(client)).length, 1);
}
