import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, eventuallyEqual, serversForFile } from "../../tools/stack/index.ts";
import { numbered, siteForTest } from "../origin/rig.ts";
import { Endpoint, newSecret } from "./endpoint.ts";
import { lineOf } from "./rig.ts";

const servers = await serversForFile("single");
const EMBEDDED = { database: "sqlite", redis: false } as const;

test("messages pass the specification's own verifier under each secret, in batches and in order", async (context) => {
  const [endpoint, retired] = [await Endpoint.start(context), newSecret()];
  const webhooks = [{ url: endpoint.url, secret: [retired, endpoint.secret], batch: 100, kinds: ["like", "ban"] }];
  const site = await siteForTest(context, servers, { origins: 2, config: { changes: { webhooks } } });
  await site.client.likeAll("é", numbered("fan", 1000));
  for (let turn = 0; turn < 10; turn++) (await site.origins[turn % 2].client.like("b", "ann", turn % 2 === 0)).ok();
  await site.client.startJob("PUT", "/admin/bans/bot");
  await eventuallyEqual(() => endpoint.changes().length, 1011);

  assert.deepEqual(endpoint.changes(retired), endpoint.changes());
  assert.throws(() => endpoint.changes(newSecret()), /No matching signature/);
  assert.ok(endpoint.messages.length >= 10 && endpoint.messages.length < 40, `${endpoint.messages.length}`);
  assert.deepEqual(
    endpoint.changes().flatMap(({ user, liked }) => (user === "ann" ? [liked] : [])),
    numbered("", 10).map((turn) => +turn % 2 === 0),
  );
});

test("a message is repeated as it was, ever more slowly and after a crash, and the status says why", async (context) => {
  const endpoint = await Endpoint.start(context);
  const webhooks = [{ url: `${endpoint.url}/hush`, secret: endpoint.secret }];
  const site = await siteForTest(context, servers, { ...EMBEDDED, config: { changes: { webhooks } } });
  const [origin] = site.origins;
  const { client } = origin;
  const follower = async () => (await client.status()).changes!.followers[0];
  endpoint.answer = (reply) => reply.writeHead(500).end();
  await client.likeAll("a", ["ann"]);
  await eventually(() => endpoint.messages.length >= 1);
  await client.likeAll("a", ["bob"]);
  await eventually(() => endpoint.messages.length >= 5);
  const [, , , fourth, fifth] = endpoint.messages;
  assert.ok(fifth.atMs - fourth.atMs >= 2000);
  const { name, address, failing, last_error, lag_ms } = await follower();
  assert.deepEqual(
    { name, address, failing, last_error },
    {
      name: "webhooks[0]",
      address: endpoint.url,
      failing: true,
      last_error: "the endpoint said: 500 Internal Server Error",
    },
  );
  assert.ok(lag_ms! >= 3000 && (await client.metric("seawall_follower_lag_seconds", { kind: "webhook" })) >= 3);
  assert.match((await origin.cli("doctor")).stdout, /webhooks\[0\].*500/);
  assert.doesNotMatch(origin.log(), /hush|whsec/);

  await origin.kill();
  endpoint.answer = (reply) => reply.writeHead(204).end();
  await origin.start();
  await eventuallyEqual(() => endpoint.changes().map(lineOf), ["click like a ann off>on", "click like a bob off>on"]);
  const repeats = endpoint.messages.slice(0, -1).map(({ headers, body }) => `${headers["webhook-id"]} ${body}`);
  assert.equal(new Set(repeats).size, 1);
  await eventually(async () => !(await follower()).failing && (await follower()).lag_ms! < 2000);
});

test("an endpoint that hangs or redirects delays no other, and the redirect is not followed", async (context) => {
  const endpoints = await Promise.all(numbered("", 4).map(() => Endpoint.start(context)));
  const [hanging, redirecting, working, elsewhere] = endpoints;
  hanging.answer = () => {};
  redirecting.answer = (reply) => reply.writeHead(307, { location: elsewhere.url }).end();
  const webhooks = endpoints.slice(0, 3).map(({ url, secret }) => ({ url, secret }));
  const { client } = await siteForTest(context, servers, { ...EMBEDDED, config: { changes: { webhooks } } });
  for (const user of ["ann", "bob"]) {
    await client.likeAll("a", [user]);
    await eventually(() => working.changes().at(-1)?.user === user && hanging.messages.length === 1, 5000);
  }
  await eventually(async () => /307/.test((await client.status()).changes!.followers[1].last_error ?? ""));
  assert.deepEqual(elsewhere.messages, []);
});

test("a new endpoint gets no history, and one that was away too long goes on and says so", async (context) => {
  const endpoint = await Endpoint.start(context);
  const site = await siteForTest(context, servers, { ...EMBEDDED, config: { changes: {} } });
  const [origin] = site.origins;
  const { client } = origin;
  await client.likeAll("a", ["early"]);
  const likedAt = performance.now();
  await eventually(() => performance.now() > likedAt + 1200);
  origin.configure({ changes: { retention: "1s", webhooks: [{ url: endpoint.url, secret: endpoint.secret }] } });
  await origin.restart();
  await client.likeAll("a", ["ann"]);
  await eventuallyEqual(() => endpoint.changes().map(({ user }) => user), ["ann"]);

  endpoint.answer = (reply) => reply.writeHead(503).end();
  await client.likeAll("a", ["missed"]);
  await eventually(async () => (await client.status()).changes!.followers[0].missed_at !== null);
  endpoint.answer = (reply) => reply.end();
  await eventually(async () => !(await client.status()).changes!.followers[0].failing);
  await client.likeAll("a", ["bob"]);
  await eventuallyEqual(() => endpoint.changes().map(({ user }) => user), ["ann", "bob"]);
});
