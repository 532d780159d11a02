// Drives the released origin until each of its stores holds work that is not finished.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Clock } from "../chaos/rig/clock.ts";
import {
  type Config,
  eventually,
  eventuallyEqual,
  newSecrets,
  type Origin,
  type OriginClient,
  run,
  scratchPlace,
  type Servers,
  type Site,
  startSite,
  together,
  whileFrozen,
} from "../stack/index.ts";
import { type Acknowledged, escape, putItem, remember, send, visitorName } from "./acknowledged.ts";
import { drain } from "./checks.ts";

const VISITOR_SECRET = "only-for-the-tests-of-the-upgrade-from-format-1";
/** The longest that `likes.tombstone_ttl` can be. */
export const TOMBSTONE_DAYS = 3650;
const CENTURY_MS = 100 * 365 * 24 * 3_600_000;
const ODD_IDS = ["/blog/文章", "a:{b}:c", "A", "a", "a ", "á", `it's "50%" \\ ?`, "🌊", "x".repeat(512)];
const ODD_USERS = ["Zoë 🐚", "o'neil\\", "007"];

const users = (prefix: string, count: number): string[] => Array.from({ length: count }, (_, n) => `${prefix}${n}`);

/** A site with no tables and no origins, which knows the scenario's visitors. */
export function emptySite(servers: Servers, lanes: number, name?: string): Promise<Site> {
  // With one partition, Kafka's own tools can put a recorded topic back at the same offsets.
  const config = {
    likes: { lanes, tombstone_ttl: `${TOMBSTONE_DAYS}d` },
    ...(servers.kafka && { kafka: { partitions: 1 } }),
  };
  return startSite(servers, { name, origins: 0, config, secrets: { ...newSecrets(), visitor: VISITOR_SECRET } });
}

/** Leaves no origin running, as after a crash. */
export async function playScenario(site: Site, released: string): Promise<Acknowledged> {
  const { mysql, redis } = site.servers;
  const start = async (config?: Config) => (await site.addOrigin({ binary: released, config })).start();
  const visitors = await mintVisitors(site.servers, released);
  const acknowledged = { likes: [], bases: [], items: [], pins: [], visitors } as unknown as Acknowledged;
  await run([...(await site.addOrigin({ binary: released })).seawall, "migrate"]);

  let origin = await start({ likes: { tombstone_ttl: "1s" } });
  await forgetAnUnlike(site, origin, acknowledged);
  await origin.stop();

  origin = await start();
  await settle(origin, acknowledged);
  await origin.stop();

  origin = await start({ kafka: { consume: false } });
  await fillTopic(origin.client, acknowledged);
  await origin.stop();

  const withoutKafka = { kafka: { consume: false, produce: false } };
  origin = await start(withoutKafka);
  await whileFrozen([mysql], () => fillOutboxes(origin.client, acknowledged).then(() => origin.kill()));

  await whileFrozen(redis.nodes, async () => {
    origin = await start(withoutKafka);
    await leaveRepairs(site, origin.client, acknowledged);
    await origin.kill();
  });
  await redis.healthy();
  await importLikes(origin, acknowledged, "imported late", users("old", 3));
  await importBase(origin, acknowledged, "imported late", 87);
  return acknowledged;
}

/** A token lasts a year, so these come from an origin of another site whose clock is a century ahead. */
async function mintVisitors(servers: Servers, released: string): Promise<Record<string, string>> {
  const site = await emptySite({ ...servers, kafka: undefined }, 1);
  const clock = new Clock(join(scratchPlace().folder, "skew"));
  clock.skew(CENTURY_MS);
  const origin = await site.addOrigin({ binary: released, env: await clock.environment() });
  await run([...origin.seawall, "migrate"], { env: origin.spec.env });
  await origin.start();
  const mint = async () => (await origin.client.call("POST", "/v1/visitors")).json<{ token: string }>().token;
  const tokens = await together(3, mint);
  await origin.kill();
  return Object.fromEntries(tokens.map((token) => [visitorName(token), token]));
}

/** The like stays in the topic, and only `settings.forgotten` says that it was undone. */
async function forgetAnUnlike(site: Site, origin: Origin, acknowledged: Acknowledged): Promise<void> {
  await drain(origin);
  for (const liked of [true, false]) {
    await send(origin.client, acknowledged, { id: "forgotten", users: ["gone"], liked });
    await drain(origin);
  }
  await eventuallyEqual(() => site.sql("SELECT user FROM likes"), []);
}

/** What MySQL and Redis both have. */
async function settle(origin: Origin, acknowledged: Acknowledged): Promise<void> {
  const { client } = origin;
  const visitors = Object.keys(acknowledged.visitors);
  await drain(origin);
  await send(client, acknowledged, { id: "viral", users: [...users("fan", 12), ...ODD_USERS, ...visitors] });
  await send(client, acknowledged, { id: "quiet", users: users("fan", 6) });
  await send(client, acknowledged, { ns: "goods", id: "1", users: users("fan", 2) });
  for (const id of ODD_IDS) await send(client, acknowledged, { id, users: ["reader"] });
  await importLikes(origin, acknowledged, "imported", users("old", 4));
  await importBase(origin, acknowledged, "viral", 1204);
  await importBase(origin, acknowledged, "base only", 10 ** 15);
  await drain(origin);
  await send(client, acknowledged, { id: "viral", users: ["fan0", "fan1", visitors[0]], liked: false });
  await send(client, acknowledged, { id: "imported", users: ["old0"], liked: false });
  await send(client, acknowledged, { id: "unliked", users: ["never liked"], liked: false });

  for (const id of ["viral", "replaced", "deleted", "flushed", ...ODD_IDS.slice(0, 2)]) {
    await putItem(client, acknowledged, id, `{ "title": ${JSON.stringify(id)},  "price": 1.50 }`);
  }
  acknowledged.pins = [
    { ns: "posts", id: "viral", until: null },
    { ns: "posts", id: ODD_IDS[1], until: "2200-01-01T00:00:00Z" },
  ];
  for (const { ns, id, until } of acknowledged.pins) {
    (await client.admin("PUT", `/admin/hot/${ns}/${escape(id)}?rate=100000${until ? `&until=${until}` : ""}`)).ok();
  }
  await drain(origin);
  for (const { id } of acknowledged.items) (await client.item(id)).ok();

  const open = async (read: (query: string) => Promise<{ json<T>(): T }>) => {
    const cursor = (await read("limit=4")).json<{ next: string }>().next;
    return { cursor, rest: (await read(`cursor=${cursor}`)).json() };
  };
  const token = client.token("reader");
  const ownLikes = await open((query) => client.call("GET", `/v1/me/likes/posts?${query}`, { token }));
  const likers = await open((query) => client.admin("GET", `/admin/likers/posts/quiet?${query}`));
  Object.assign(acknowledged, { ownLikes: { user: "reader", ...ownLikes }, likers: { id: "quiet", ...likers } });
}

/** What has left the outboxes, and the group has not read. */
async function fillTopic(client: OriginClient, acknowledged: Acknowledged): Promise<void> {
  await eventuallyEqual(async () => (await client.status()).kafka?.lag, 0);
  await send(client, acknowledged, { id: "viral", users: users("topic", 6) });
  await send(client, acknowledged, { id: "viral", users: ["fan2"], liked: false });
  await send(client, acknowledged, {
    id: "in the topic",
    users: [ODD_USERS[0], Object.keys(acknowledged.visitors)[1]],
  });
  const read = async () => client.status().then(({ outbox, kafka }) => [outbox, kafka?.lag]);
  await eventuallyEqual(read, [0, 9]);
}

/** What only Redis has. `topic0` takes back a like that is still in the topic. */
async function fillOutboxes(client: OriginClient, acknowledged: Acknowledged): Promise<void> {
  const visitors = Object.keys(acknowledged.visitors);
  await send(client, acknowledged, { id: "viral", users: [...users("outbox", 10), "fan0"] });
  await send(client, acknowledged, { id: "viral", users: ["fan3", "topic0", "outbox0", visitors[1]], liked: false });
  await send(client, acknowledged, { id: "imported", users: ["old1"], liked: false });
  await send(client, acknowledged, { id: ODD_IDS[0], users: [...ODD_USERS, visitors[2]] });
  await send(client, acknowledged, { ns: "goods", id: "2", users: users("outbox", 2) });
}

/** What only MySQL has. `topic1` and `outbox1` take back likes that have yet to reach it. */
async function leaveRepairs(site: Site, client: OriginClient, acknowledged: Acknowledged): Promise<void> {
  await send(client, acknowledged, { id: "viral", users: users("direct", 4) });
  await send(client, acknowledged, { id: "viral", users: ["fan4", "topic1", "outbox1"], liked: false });
  await putItem(client, acknowledged, "replaced", '{"title":"new"}');
  await putItem(client, acknowledged, "deleted", null);
  await putItem(client, acknowledged, "added", '{"title":"not in the Bloom filter"}');
  const flushed = Object.assign(
    acknowledged.items.find(({ id }) => id === "flushed")!,
    { body: '{"by":"SQL"}' },
  );
  await site.sql("UPDATE items SET body=? WHERE id=?", [flushed.body, flushed.id]);
  await eventually(async () => (await client.admin("POST", "/admin/flush/posts")).ok());
}

async function importRows(origin: Origin, rows: object[]): Promise<void> {
  const file = join(origin.spec.folder, "import.jsonl");
  writeFileSync(file, rows.map((row) => `${JSON.stringify(row)}\n`).join(""));
  await run([...origin.seawall, "import", file]);
}

async function importLikes(origin: Origin, acknowledged: Acknowledged, id: string, names: string[]): Promise<void> {
  const rows = names.map((user) => ({ ns: "posts", id, user, visitor: false }));
  await importRows(
    origin,
    rows.map((row, index) => ({ ...row, at: `2019-03-0${index + 1}` })),
  );
  for (const row of rows) remember(acknowledged, { ...row, liked: true });
}

async function importBase(origin: Origin, acknowledged: Acknowledged, id: string, count: number): Promise<void> {
  acknowledged.bases.push({ ns: "posts", id, count });
  await importRows(origin, acknowledged.bases.slice(-1));
}
