import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import {
  type Config,
  eventually,
  freePort,
  fresh,
  HOST,
  run,
  scratchPlace,
  serversForFile,
} from "../../tools/stack/index.ts";
import { anotherOrigin, refusalOf, siteForTest } from "../origin/rig.ts";

const servers = await serversForFile("cluster");
const { folder } = scratchPlace();
const PASSWORD = `${fresh()}@/#%`;

/** A new authority, or with `authority` a certificate for `subject` that it has signed. */
async function certify(name: string, authority?: { key: string; cert: string }, subject = `IP:${HOST}`) {
  const [key, cert] = [join(folder, `${name}.key`), join(folder, `${name}.pem`)];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2".split(" ");
  const extensions = ["-addext", `subjectAltName=${subject}`, "-addext", "basicConstraints=CA:FALSE"];
  const signing = authority ? ["-CA", authority.cert, "-CAkey", authority.key, ...extensions] : [];
  await run(["openssl", ...request, "-subj", `/CN=${name}`, "-keyout", key, "-out", cert, ...signing]);
  return { key, cert };
}

const [authority, stranger] = [await certify("authority"), await certify("stranger")];
const { key, cert } = await certify("server", authority);

await servers.mysql.sql(
  `SET GLOBAL ssl_ca = ?, GLOBAL ssl_cert = ?, GLOBAL ssl_key = ?; ALTER INSTANCE RELOAD TLS;
   CREATE USER secure IDENTIFIED BY ? REQUIRE SSL; CREATE USER plain IDENTIFIED BY ?;
   GRANT CREATE, SELECT, INSERT, UPDATE, DELETE ON *.* TO secure, plain`,
  [authority.cert, cert, key, PASSWORD, PASSWORD],
);
const tlsPorts: number[] = [];
for (const node of servers.redis.nodes) {
  const port = await freePort();
  const files = ["tls-cert-file", cert, "tls-key-file", key, "tls-ca-cert-file", authority.cert];
  await node.command("CONFIG", "SET", ...files, "tls-auth-clients", "no", "tls-port", port);
  await node.command("ACL", "SETUSER", "app", "on", `>${PASSWORD}`, "allkeys", "allchannels", "allcommands");
  tlsPorts.push(port);
}
for (const node of servers.redis.nodes) {
  await eventually(async () => {
    const shards = (await node.command<unknown[]>("CLUSTER", "SHARDS")).flat(Infinity);
    return tlsPorts.every((port) => shards.includes(port));
  });
}

function mysqlServes(files: { key: string; cert: string }) {
  return servers.mysql.sql("SET GLOBAL ssl_cert = ?, GLOBAL ssl_key = ?; ALTER INSTANCE RELOAD TLS", [
    files.cert,
    files.key,
  ]);
}

function mysqlAs(user: string, database: string, password = PASSWORD): string {
  return `mysql://${user}:${encodeURIComponent(password)}@${HOST}:${servers.mysql.port}/${database}`;
}

function secure(database: string, ca_file: string, password = PASSWORD): { mysql: Config; redis: Config } {
  return {
    mysql: { url: mysqlAs("secure", database, password), ca_file },
    redis: { urls: [`rediss://app:${encodeURIComponent(password)}@${HOST}:${tlsPorts[0]}`], ca_file },
  };
}

test("MySQL, an item source and every Redis primary are reached with TLS and a password", async (context) => {
  const name = fresh();
  const { client } = await siteForTest(context, servers, { name, config: secure(name, authority.cert) });
  assert.deepEqual((await client.like("post", "fan")).json(), { liked: true, changed: true, count: 1 });
  (await client.item("kettle", "goods")).ok();
  await client.drain();
  assert.deepEqual(await client.likers("post"), ["fan"]);
  const lists = await servers.redis.onPrimaries<string>("CLIENT", "LIST");
  for (const list of lists) {
    const ports = [...list.matchAll(/laddr=\S+:(\d+) .* user=app /g)].map(([, port]) => Number(port));
    assert.ok(ports.length > 0 && ports.every((port) => tlsPorts.includes(port)), list);
  }
});

test("a password works without TLS too", async (context) => {
  const name = fresh();
  const urls = [`redis://app:${encodeURIComponent(PASSWORD)}@${HOST}:${servers.redis.nodes[0].port}`];
  const config = { mysql: { url: mysqlAs("plain", name) }, redis: { urls } };
  const { client } = await siteForTest(context, servers, { name, config });
  (await client.like("post", "fan")).ok();
  await client.drain();
});

test("a wrong password stops the start, with its key named and the password kept out of the log", async (context) => {
  const site = await siteForTest(context, servers);
  const wrong = fresh();
  const { mysql, redis } = secure(site.name, authority.cert, wrong);
  for (const [config, cause] of [
    [{ mysql }, /mysql\.url: .*Access denied/],
    [{ redis }, /redis\.urls: .*WRONGPASS/],
    [{ namespaces: { goods: { source: mysql } } }, /namespaces\.goods\.source: .*Access denied/],
    [{ mysql: { url: `${mysql.url}?pasword=${wrong}` } }, /mysql\.url: .*pasword/],
  ] as const) {
    const log = await refusalOf(site, config);
    assert.match(log, cause);
    assert.ok(!log.includes(wrong), log);
  }
});

test("a server whose certificate is not trusted is not used, and the log says why", async (context) => {
  const site = await siteForTest(context, servers);
  const { mysql, redis } = secure(site.name, stranger.cert);
  const [withoutMysql, withoutRedis] = [await anotherOrigin(site, { mysql }), await anotherOrigin(site, { redis })];
  assert.equal(await withoutMysql.client.metric("seawall_mysql_up"), 0);
  assert.equal(await withoutRedis.client.metric("seawall_redis_lanes_down"), 16);
  for (const origin of [withoutMysql, withoutRedis]) {
    assert.match(origin.log(), /certificate/);
    assert.ok(!origin.log().includes(PASSWORD.slice(0, 16)));
  }
});

test("MySQL can be verified by its CA alone, and only when that is asked for", async (context) => {
  const unnamed = await certify("unnamed", authority, "DNS:instance.internal");
  await mysqlServes(unnamed);
  context.after(() => mysqlServes({ key, cert }));
  const site = await siteForTest(context, servers);
  const url = mysqlAs("secure", site.name);
  for (const [flags, ca_file, up] of [
    ["", authority.cert, 0],
    ["?require_ssl=true&verify_identity=false", authority.cert, 1],
    ["?require_ssl=true&verify_identity=false", stranger.cert, 0],
  ] as const) {
    const { client } = await anotherOrigin(site, { mysql: { url: url + flags, ca_file } });
    assert.equal(await client.metric("seawall_mysql_up"), up, flags);
  }
});

test("Redis can be checked against a server name, and be shown a client certificate", async (context) => {
  const [named, own] = [await certify("named", authority, "DNS:cache.internal"), await certify("client", authority)];
  for (const node of servers.redis.nodes) {
    await node.command(
      "CONFIG",
      "SET",
      "tls-cert-file",
      named.cert,
      "tls-key-file",
      named.key,
      "tls-auth-clients",
      "yes",
    );
  }
  const site = await siteForTest(context, servers);
  const redis = {
    ...secure(site.name, authority.cert).redis,
    server_name: "cache.internal",
    cert_file: own.cert,
    key_file: own.key,
  };
  for (const [changes, lanesDown] of [
    [{ server_name: undefined }, 16],
    [{ server_name: "other.internal" }, 16],
    [{ cert_file: undefined, key_file: undefined }, 16],
    [{}, 0],
  ] as const) {
    const { client } = await anotherOrigin(site, { redis: { ...redis, ...changes } });
    assert.equal(await client.metric("seawall_redis_lanes_down"), lanesDown, JSON.stringify(changes));
  }
  (await site.origins.at(-1)!.client.like("post", "fan")).ok();
  const isSubscribed = /user=app .*resp=3/;
  await eventually(async () =>
    isSubscribed.test((await servers.redis.onPrimaries("CLIENT", "LIST", "TYPE", "PUBSUB")).join()),
  );
  assert.match(await refusalOf(site, { redis: { ...redis, key_file: undefined } }), /set both or neither/);
  assert.match(await refusalOf(site, { redis: { server_name: "cache.internal" } }), /must start with rediss/);
});
