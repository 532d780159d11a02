import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { eventually, fresh, serversForFile } from "../../tools/stack/index.ts";
import { anotherOrigin, refusalOf, siteForTest } from "./rig.ts";
import { tappedSite, WRITING_LIKES } from "./tap.ts";

const servers = await serversForFile("single");

test("serve asks for migrate, which can run twice at once, and again without harm", async (context) => {
  const site = await siteForTest(context, servers, { origins: 0 });
  assert.match(await refusalOf(site, {}), /version 0 and \d+ is needed: run `seawall migrate`/);
  const [origin] = site.origins;
  const runs = await Promise.all([origin.cli("migrate"), origin.cli("migrate")]);
  const said = runs.map((run) => /^(Migrated|The schema is up to date)/.exec(run.stdout)?.[1]);
  assert.deepEqual(said.toSorted(), ["Migrated", "The schema is up to date"]);

  await origin.start();
  (await origin.client.like("post", "fan")).ok();
  assert.match((await origin.cli("migrate")).stdout, /up to date/);
  // As after a migration that was cut off before it recorded itself.
  await site.sql("DELETE FROM settings WHERE name = 'schema'");
  assert.match((await origin.cli("migrate")).stdout, /^Migrated/);
  assert.deepEqual(await origin.client.likers("post"), ["fan"]);
});

test("an origin runs on the schema of a later release", async (context) => {
  const site = await siteForTest(context, servers);
  await site.sql("UPDATE settings SET value = value + 1 WHERE name = 'schema'");
  (await (await anotherOrigin(site)).client.like("post", "fan")).ok();
});

test("a wrong key or value stops the start, and is named", async (context) => {
  const site = await siteForTest(context, servers);
  for (const [config, cause] of [
    [{ likes: { akc: "replica" } }, /likes\.akc: unknown field/],
    [{ cahce: { items_mb: 1 } }, /unknown field `cahce`/],
    [{ likes: { ack: "fast" } }, /likes\.ack: .*`replica` or `database`/],
    [{ hot: { threshold: 0 } }, /hot\.threshold: /],
    [{ namespaces: { posts: { redis_ttl: 600 } } }, /namespaces\.posts\.redis_ttl: /],
    [{ server: { trusted_proxies: ["proxy"] } }, /server\.trusted_proxies\[0\]: /],
    [{ auth: { admin_tokens: ["short"] } }, /auth\.admin_tokens: .*32 characters/],
    [{ auth: { admin_tokens: [site.secrets.service] } }, /auth\.admin_tokens: .*also in auth\.service_tokens/],
    [{ mysql: { url: "127.0.0.1" } }, /mysql\.url: /],
    [{ mysql: { url: servers.mysql.url } }, /mysql\.url.* no database/],
    [{ mysql: { url: `${servers.mysql.url}/${fresh()}` } }, /mysql\.url: .*Unknown database/],
    [{ mysql: { ca_file: "missing.pem" } }, /mysql.*missing\.pem/],
    [{ redis: { urls: ["127.0.0.1"] } }, /redis\.urls: /],
    [{ redis: { ca_file: "missing.pem" } }, /redis\.ca_file: missing\.pem/],
    [{ likes: { lanes: 8 } }, /likes\.lanes is 8, but this database was started with 16/],
  ] as const) {
    assert.match(await refusalOf(site, config), cause);
  }
  assert.match(await refusalOf(site, {}, { SEAWALL__LIKES__LANES: "many" }), /likes\.lanes: /);
  const taken = { SEAWALL__SERVER__LISTEN: new URL(site.client.url).host };
  assert.match(await refusalOf(site, {}, taken), /server\.listen: cannot listen on/);
});

test("the environment overrides the file, and can declare a namespace", async (context) => {
  const env = { SEAWALL__NAMESPACES__POSTS__LIKES: "service", SEAWALL__NAMESPACES__NEW_ONE__VISITORS: "true" };
  const { client } = await siteForTest(context, servers, { env });
  assert.equal((await client.like("a", "fan")).status, 403);
  (await client.like("a", "fan", true, "new_one")).ok();
});

test("a shutdown takes no new connection, and answers every request that it had accepted", async (context) => {
  const { site, tap } = await tappedSite(context, servers);
  const [origin] = site.origins;
  const headers = { authorization: `Bearer ${site.secrets.service}`, expect: "100-continue" };
  const unsent = request(`${origin.url}/v1/batch/likes`, { method: "POST", headers });
  await once(unsent, "continue");
  tap.hold(WRITING_LIKES);
  const uncommitted = origin.client.like("post", "early");
  await tap.untilHolding();

  const stopped = origin.stop();
  await eventually(() => assert.rejects(origin.client.call("GET", "/healthz")));
  tap.release();
  (await uncommitted).ok();
  unsent.end(JSON.stringify({ ops: [{ ns: "posts", id: "other", user: "late", liked: true }] }));
  const [reply] = await once(unsent, "response");
  assert.deepEqual(await json(reply), { results: [{ liked: true, changed: true, count: 1 }] });
  await stopped;
  assert.equal(origin.exitCode, 0);
  assert.deepEqual(await site.sql("SELECT user FROM likes ORDER BY user"), [{ user: "early" }, { user: "late" }]);
});
