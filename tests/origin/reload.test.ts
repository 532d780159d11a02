import assert from "node:assert/strict";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { once } from "node:events";
import { test } from "node:test";
import {
  type Config,
  eventually,
  eventuallyEqual,
  HOST,
  newSecrets,
  type Origin,
  serversForFile,
  userToken,
} from "../../tools/stack/index.ts";
import { Fans } from "../shapes/rig.ts";
import { assertProblem, keysOf, siteForTest } from "./rig.ts";

const servers = await serversForFile("single");

/** Changes the config, sends SIGHUP, and returns what the origin logs until it has decided. */
async function reload(origin: Origin, config?: Config): Promise<string> {
  const logged = origin.log().length;
  if (config) origin.configure(config);
  process.kill(origin.pid, "SIGHUP");
  await eventually(() => /reloaded the config|kept the old config/.test(origin.log().slice(logged)));
  return origin.log().slice(logged);
}

test("SIGHUP takes over namespaces, tokens, secrets and limits, and drops no request", async (context) => {
  const site = await siteForTest(context, servers);
  const [{ client, secrets }, [origin], next] = [site, site.origins, newSecrets()];
  const fans = new Fans(client);
  context.after(() => fans.stop());
  const likeAsNext = () => client.call("PUT", "/v1/likes/songs/a", { token: userToken("ann", next.jwt) });
  assertProblem(await likeAsNext(), 401, /signature/);

  await fans.untilMore(20);
  await reload(origin, {
    auth: { jwt_secrets: [next.jwt, secrets.jwt], service_tokens: [next.service] },
    limits: { likes_per_user: { count: 2, per: "1h" } },
    server: { cors_origins: ["https://new.example"] },
    namespaces: {
      songs: { items: "public" },
      goods: { source: { query: "SELECT id, name FROM shop.goods WHERE id IN (:ids)" } },
    },
  });
  assert.deepEqual((await likeAsNext()).json(), { liked: true, changed: true, count: 1 });
  assertProblem(await client.service("/v1/batch/read", { ns: "songs", ids: ["a"] }), 401, /service token/);
  assert.deepEqual((await client.item("kettle", "goods")).json(), { id: "kettle", name: "Copper kettle" });
  const { headers } = await client.call("GET", "/v1/counts/songs/a", { headers: { origin: "https://new.example" } });
  assert.equal(headers.get("access-control-allow-origin"), "https://new.example");
  await client.putItem("a", { title: "Tides" }, "songs");
  assert.deepEqual((await client.item("a", "songs")).json(), { title: "Tides" });
  await eventuallyEqual(async () => (await keysOf(site, "filter-state:songs")).length, 16);

  // A reload gives nobody a new allowance.
  (await likeAsNext()).ok();
  for (let round = 0; round < 5; round++) await Promise.all([reload(origin), fans.untilMore(10)]);
  assertProblem(await likeAsNext(), 429, /the limit is 2/);
  await reload(origin, { namespaces: { songs: undefined } });
  assertProblem(await client.item("a", "songs"), 404, /not declared/);

  await fans.stop();
  assert.deepEqual(fans.inDoubt, []);
  await fans.assertKept(client);
});

test("a bad file leaves the old config whole, and the log says why", async (context) => {
  const site = await siteForTest(context, servers);
  const [origin] = site.origins;
  const good = readFileSync(origin.configFile);
  for (const [config, cause] of [
    [{ auth: { jwt_secrets: ["424242"] } }, /auth\.jwt_secrets: each must have/],
    [{ likes: { akc: "database" } }, /likes\.akc: unknown field/],
    [{ namespaces: { goods: { source: { query: "SELEKT :ids" } } } }, /namespaces\.goods\.source: .*SQL syntax/],
    [undefined, /line \d+/],
  ] as const) {
    writeFileSync(origin.configFile, good);
    origin.configure({ namespaces: { songs: {} } });
    if (!config) appendFileSync(origin.configFile, "[[[");
    const logged = await reload(origin, config);
    assert.match(logged, /kept the old config/);
    assert.match(logged, cause);
    assert.doesNotMatch(logged, /424242/);
    assertProblem(await site.client.like("a", "ann", true, "songs"), 404, /not declared/);
    (await site.client.like("a", "ann")).ok();
    (await site.client.item("kettle", "goods")).ok();
  }
});

test("a key that needs a restart is named, and the rest is taken over", async (context) => {
  const { client, origins } = await siteForTest(context, servers);
  const logged = await reload(origins[0], { likes: { lanes: 4 }, server: { demo: true }, namespaces: { songs: {} } });
  assert.match(logged, /need a restart.*"likes\.lanes, server\.demo"/);
  (await client.like("a", "ann", true, "songs")).ok();
  assert.equal((await client.call("GET", "/demo")).status, 404);
});

test("an idle connection is closed after server.idle_timeout", async (context) => {
  const { client } = await siteForTest(context, servers, { config: { server: { idle_timeout: "2s" } } });
  const socket = connect(Number(new URL(client.url).port), HOST);
  socket.write("GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n");
  await once(socket, "data");
  const servedAt = performance.now();
  await once(socket, "close");
  const idleMs = performance.now() - servedAt;
  assert.ok(idleMs >= 1900 && idleMs < 9000, `closed after ${idleMs} ms`);
});
