// Upgrades a site beside the real released origin and Worker, goes back, and upgrades again.

import assert from "node:assert/strict";
import { eventually, type Origin, run, startServers, whileFrozen } from "../stack/index.ts";
import { type Acknowledged, putItem, remember, send, visitorName } from "./acknowledged.ts";
import { checkAll, checkPublic, drain } from "./checks.ts";
import { dumpSchema } from "./dumps/mysql.ts";
import { startReleasedEdge } from "./released.ts";
import { emptySite, playScenario } from "./scenario.ts";
import { goBack } from "./way-back.ts";

const LANES = 16;
const WITHOUT_KAFKA = { config: { kafka: { produce: false, consume: false } } };

async function step(name: string, work: () => Promise<unknown>): Promise<void> {
  console.log(name);
  const note = await work();
  console.log(`  ok${typeof note === "string" ? `: ${note}` : ""}`);
}

/**
 * Sends likes and unlikes to an old origin, once each. Those that it refuses may or may not have been applied, so
 * they are then repeated at a new one, as a caller would.
 */
async function offer(old: Origin, current: Origin, acknowledged: Acknowledged, stem: string): Promise<string> {
  const liker = acknowledged.likes.find(({ id, liked, visitor }) => id === "viral" && liked && !visitor)!;
  const newcomers = ["viral", "unliked", stem].flatMap((id) =>
    Array.from({ length: 10 }, (_, index) => ({ ns: "posts", id, user: `${stem}${index}`, liked: true })),
  );
  const ops = [...newcomers, { ns: "posts", id: "viral", user: liker.user, liked: false }];
  const results = await old.client.batch(ops);
  const refused = ops.filter((_, index) => "error" in results[index]);
  assert.ok(refused.length < ops.length, `the old origin acknowledged nothing: ${JSON.stringify(results[0])}`);
  for (const op of ops) remember(acknowledged, { ...op, visitor: false });
  for (const op of refused) await send(current.client, acknowledged, { ...op, users: [op.user] });
  return `it acknowledged ${ops.length - refused.length} of ${ops.length} operations`;
}

export async function rehearse(released: string, worker: string): Promise<void> {
  const servers = await startServers({ kafka: true });
  const site = await emptySite(servers, LANES);
  const acknowledged = await playScenario(site, released);
  const format1 = await dumpSchema(site);
  const addOld = (options?: typeof WITHOUT_KAFKA) => site.addOrigin({ ...options, binary: released });
  const [sleeper, kafkaSleeper] = [await addOld(WITHOUT_KAFKA), await addOld()];
  const origin = await site.addOrigin();
  const migrate = (...flags: string[]) => run([...origin.seawall, "migrate", ...flags]);
  const takeOver = async (): Promise<void> => {
    assert.match((await origin.cli("doctor")).stdout, /PROBLEM +format 1/);
    assert.match(await migrate(), /Took over [1-9]\d* operations? from format 1 outboxes/);
    assert.doesNotMatch((await origin.cli("doctor")).stdout, /PROBLEM +format 1/);
    await checkAll(origin, acknowledged);
  };

  await step("`migrate` refuses beside a live old origin, which goes on working", async () => {
    await Promise.all([sleeper.start(), kafkaSleeper.start()]);
    const { status, stderr } = await origin.cli("migrate");
    assert.match(stderr, /an origin of format 1 is still running/);
    assert.equal(status, 1);
    await send(sleeper.client, acknowledged, { id: "viral", users: ["after the refusal"] });
    await checkAll(sleeper, acknowledged);
  });

  await step("Everything survives a migration while two old origins are frozen", async () => {
    await send(sleeper.client, acknowledged, { id: "viral", users: ["before the freeze"] });
    for (const old of [sleeper, kafkaSleeper]) old.freeze();
    assert.match(await migrate(), /Migrated the schema from version 1 to 2/);
    await checkAll(await origin.start(), acknowledged);
  });

  await step("The released `serve`, `consume`, `reconcile` and `export` refuse the database", async () => {
    const old = await addOld();
    for (const command of ["serve", "consume", "reconcile", "export"]) {
      const { status, stderr } = await old.cli(command);
      assert.match(stderr, /this database was started with 0/);
      assert.equal(status, 1);
    }
  });

  await step("An old origin that thaws changes no item, and its likes are taken over", async () => {
    sleeper.thaw();
    await eventually(() => sleeper.client.status().then((status) => status.mysql.up && status.lanes_down === 0));
    assert.equal((await sleeper.client.admin("PUT", "/admin/items/posts/viral", "{}")).status, 503);
    const note = await offer(sleeper, origin, acknowledged, "thawed");
    assert.match((await origin.cli("migrate")).stderr, /an origin of format 1 is still running/);
    await sleeper.stop();
    await takeOver();
    return note;
  });

  await step("An old origin that starts while MySQL is away ends itself, and its likes are taken over", async () => {
    const old = await addOld(WITHOUT_KAFKA);
    const note = await whileFrozen([servers.mysql], async () => offer(await old.start(), origin, acknowledged, "away"));
    await eventually(() => old.exitCode === 1);
    await takeOver();
    return note;
  });

  await step("An old origin that thaws and relays to Kafka loses nothing", async () => {
    kafkaSleeper.thaw();
    await eventually(() => kafkaSleeper.client.status().then(({ kafka, lanes_down }) => !!kafka?.up && !lanes_down));
    const note = await offer(kafkaSleeper, origin, acknowledged, "relayed");
    await eventually(async () => (await kafkaSleeper.client.metric("seawall_kafka_produced_total")) > 0);
    await kafkaSleeper.stop();
    await migrate();
    await checkAll(origin, acknowledged);
    return note;
  });

  await step("The released Worker works in front of the new origin", async () => {
    const edge = await startReleasedEdge(worker, origin);
    const { client } = edge;
    await checkPublic(client, acknowledged);
    const { token } = (await client.call("POST", "/v1/visitors")).json<{ token: string }>();
    acknowledged.visitors[visitorName(token)] = token;
    await send(client, acknowledged, { id: "viral", users: ["at the edge", visitorName(token)] });
    await send(client, acknowledged, { id: "viral", users: ["before the freeze"], liked: false });
    assert.deepEqual((await client.like("edge", "first")).json(), { liked: true, changed: true, count: 1 });
    remember(acknowledged, { ns: "posts", id: "edge", user: "first", visitor: false, liked: true });
    await putItem(origin.client, acknowledged, "viral", '{"title":"written in format 2"}');
    await checkAll(origin, acknowledged);
    await eventually(() => checkPublic(client, acknowledged));
    await edge.stop();
  });

  await step("The way back keeps everything but the pins", async () => {
    await drain(origin);
    await origin.stop();
    await migrate("--redis", "off");
    assert.deepEqual(await servers.redis.keys(`${site.name}:*`), []);
    await goBack(site);
    acknowledged.pins = [];
    assert.deepEqual(await dumpSchema(site), format1);
    await checkAll(await kafkaSleeper.start(), acknowledged);
    await send(kafkaSleeper.client, acknowledged, { id: "viral", users: ["back in format 1"] });
    await send(kafkaSleeper.client, acknowledged, { id: "edge", users: ["first"], liked: false });
    await kafkaSleeper.stop();
  });

  await step("Everything survives a second upgrade", async () => {
    assert.match(await migrate(), /Migrated the schema from version 1 to 2/);
    await checkAll(await origin.start(), acknowledged);
  });
  await site.stop();
  await servers.stop();
}
