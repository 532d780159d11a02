import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test, type TestContext } from "node:test";
import { Clock } from "../../tools/chaos/rig/clock.ts";
import {
  type Config,
  eventually,
  freePort,
  fresh,
  HOST,
  type RedisNode,
  run,
  scratchPlace,
  type Site,
  startRedisNode,
  startServers,
  startSite,
} from "../../tools/stack/index.ts";

const CHECKS = 12;
const BIG_BYTES = 17 << 20;
/** The slot of lane 0, of 16. */
const FIRST_LANE_SLOT = 512;

const servers = await startServers();
const { mysql, redis } = servers;
after(() => servers.stop());
for (const node of redis.nodes) {
  // A busy machine must plant no findings of its own.
  await node.command("CONFIG", "SET", "slowlog-log-slower-than", -1, "cluster-node-timeout", 60_000);
  await node.command("SLOWLOG", "RESET");
}
const site = await startSite(servers);
await site.client.likeAll("a", ["ann", "bob"]);
await site.stop();
await redis.healthy();
const [[first, second, third], [replica]] = [await redis.primaries(), await redis.replicas()];

interface Finding {
  severity: string;
  check: string;
  fact: string;
  mend: string;
}

const address = ({ port }: { port: number }): string => `${HOST}:${port}`;
const idOf = (node: RedisNode): Promise<string> => node.command("CLUSTER", "MYID");

async function doctor(config?: Config, of: Site = site, env?: Record<string, string>) {
  const { status, stdout, stderr } = await (await of.addOrigin({ config, env })).cli("doctor");
  const lines = stdout.matchAll(/^(PROBLEM|warning) {2}([^:]+): (.+)\.\n +To mend: (.+)\.$/gm);
  const findings = [...lines].map(([, severity, check, fact, mend]): Finding => ({ severity, check, fact, mend }));
  const printed = stdout + stderr;
  assert.equal(status, findings.some(({ severity }) => severity === "PROBLEM") ? 1 : 0, printed);
  return { findings, printed };
}

/** The findings are exactly these, each matched as `severity check: fact => mend`. */
function assertFindings({ findings, printed }: { findings: Finding[]; printed: string }, ...wanted: string[]): void {
  const lines = findings.map(({ severity, check, fact, mend }) => `${severity} ${check}: ${fact} => ${mend}`);
  assert.equal(lines.length, wanted.length, printed);
  for (const pattern of wanted) {
    assert.ok(
      lines.some((line) => new RegExp(`^${pattern}`).test(line)),
      `${pattern}\n${printed}`,
    );
  }
}

async function setForTest(context: TestContext, node: RedisNode, name: string, value: string): Promise<void> {
  const [, before] = await node.command<string[]>("CONFIG", "GET", name);
  await node.command("CONFIG", "SET", name, value);
  context.after(() => node.command("CONFIG", "SET", name, before));
}

/** A MySQL user who is no administrator, and has these rights in the site's database. */
async function mysqlUser(rights: string): Promise<string> {
  const name = fresh();
  await mysql.sql(`CREATE USER ${name}; GRANT ${rights} ON ${site.name}.* TO ${name}`);
  await mysql.sql(`GRANT SELECT ON shop.* TO ${name}`);
  return `mysql://${name}@${address(mysql)}/${site.name}`;
}

function withSource(source: Config): Config {
  return { namespaces: { goods: { source } } };
}

test("a healthy deployment passes every check, even on a read-only account", async () => {
  const { printed } = await doctor({ mysql: { url: await mysqlUser("SELECT") } });
  assert.equal(printed.match(/^ok /gm)?.length, CHECKS, printed);
  assert.match(printed, /\nFound 0 problems and 0 warnings\.\n$/);
});

test("an eviction policy that can drop an outbox, even on a replica; and no memory limit", async (context) => {
  await setForTest(context, replica, "maxmemory-policy", "allkeys-lfu");
  await setForTest(context, first, "maxmemory", "0");
  const report = await doctor();
  assertFindings(
    report,
    `PROBLEM eviction policy: ${address(replica)} has allkeys-lfu.*CONFIG SET maxmemory-policy volatile-lru`,
    `warning eviction policy: ${address(first)} has no maxmemory.*CONFIG SET maxmemory `,
  );
  assert.match(report.printed, /seawall: found 1 problem and 1 warning\n$/);
});

test("an append-only file that is off, or never synced", async (context) => {
  await setForTest(context, second, "appendonly", "no");
  await setForTest(context, third, "appendfsync", "no");
  assertFindings(
    await doctor(),
    `PROBLEM AOF: ${address(second)} has no append-only file.*CONFIG SET appendonly yes`,
    `warning AOF: ${address(third)} never syncs.*CONFIG SET appendfsync everysec`,
  );
});

test("an append-only file that cannot be written", async (context) => {
  const node = await startRedisNode(scratchPlace(), 0, false, ["--slowlog-log-slower-than", "-1"]);
  context.after(() => node.kill());
  const [, folder] = await node.command<string[]>("CONFIG", "GET", "dir");
  rmSync(join(folder, "appendonlydir"), { recursive: true });
  writeFileSync(join(folder, "appendonlydir"), "");
  await assert.rejects(node.command("BGREWRITEAOF"));
  assertFindings(
    await doctor({ redis: { urls: [node.url] } }),
    `PROBLEM AOF: ${address(node)} cannot write its append-only file.*BGREWRITEAOF`,
    "warning replicas",
  );
});

test("a slow command is named, and its arguments are not", async (context) => {
  await setForTest(context, second, "slowlog-log-slower-than", "0");
  context.after(() => second.command("SLOWLOG", "RESET"));
  await second.command("DEBUG", "SLEEP", "0.0987");
  await second.command("CONFIG", "SET", "slowlog-log-slower-than", -1);
  const report = await doctor();
  assertFindings(report, `warning slow log: ${address(second)} spent \\d+ ms on one DEBUG.*SLOWLOG GET`);
  assert.doesNotMatch(report.printed, /0\.0987/);
});

test("big keys, with advice that depends on whose they are", async (context) => {
  const [outbox] = await redis.keys(`${site.name}:*:outbox`);
  const [own, foreign] = [`${site.name}:2:{0}:resident-like`, "sessions\n\u001b[2J"];
  context.after(() => Promise.all([outbox, own, foreign].map((key) => redis.command("DEL", key))));
  await redis.command("XADD", outbox, "*", "changes", Buffer.alloc(BIG_BYTES));
  for (const key of [own, foreign]) await redis.command("SETRANGE", key, BIG_BYTES, "x");
  assertFindings(
    await doctor(),
    "warning big keys: .* MiB in the key .*:outbox.*never delete it",
    "warning big keys: .* MiB in the key .*:resident-like.*do not delete it",
    String.raw`warning big keys: .* MiB in the key "sessions\\n\\x1b\[2J".*UNLINK`,
  );
});

test("a primary whose replica is gone", async (context) => {
  const [lost] = await redis.replicas(first);
  context.after(async () => {
    await lost.start();
    await lost.command("CONFIG", "SET", "slowlog-log-slower-than", -1, "cluster-node-timeout", 60_000);
    await redis.healthy();
  });
  await lost.stop();
  await eventually(async () => (await first.info("replication")).connected_slaves === "0");
  assertFindings(
    await doctor(),
    `PROBLEM Redis: ${address(lost)}: .*start Redis`,
    `PROBLEM replicas: ${address(first)} has no working replica.*add-node`,
  );
});

test("a slot that nobody serves, one that is half moved, and a cluster that needs them all", async (context) => {
  context.after(async () => {
    await first.command("CLUSTER", "ADDSLOTS", 7);
    await first.command("CLUSTER", "SETSLOT", FIRST_LANE_SLOT, "STABLE");
  });
  await first.command("CLUSTER", "DELSLOTS", 7);
  await first.command("CLUSTER", "SETSLOT", FIRST_LANE_SLOT, "MIGRATING", await idOf(second));
  await setForTest(context, third, "cluster-require-full-coverage", "yes");
  const report = await doctor();
  // Whether the others have heard of the missing slot yet is a matter of gossip.
  report.findings = report.findings.filter(({ fact }) => fact.includes(address(first)) || !fact.includes("16384"));
  assertFindings(
    report,
    `PROBLEM slot coverage: ${address(first)} sees no working primary for 1 of the 16384 slots.*--cluster fix`,
    `PROBLEM slot coverage: ${address(first)} has slot ${FIRST_LANE_SLOT} half moved.*--cluster fix`,
    `warning slot coverage: ${address(third)} stops serving.*cluster-require-full-coverage no`,
  );
});

test("lanes that crowd on one primary, until its advice is followed", async () => {
  await second.command("CLUSTER", "MIGRATION", "IMPORT", FIRST_LANE_SLOT, FIRST_LANE_SLOT + 2048);
  const crowded = await eventually(async () => {
    const report = await doctor();
    assertFindings(report, `warning lane balance: ${address(second)} holds 9 of the 16 lanes, and ${address(first)} `);
    return report.findings[0];
  });
  const [, target, command] = /^on (\S+), run `(.+?)`/.exec(crowded.mend) ?? [];
  await run(["redis-cli", "-e", "-u", `redis://${target}`, ...command.split(" ")]);
  await eventually(async () => assertFindings(await doctor()));
});

test("fewer lanes than primaries, and lanes that are not the database's", async () => {
  assertFindings(
    await doctor({ likes: { lanes: 2 } }),
    "warning lane balance: there are 3 primaries and only 2 lanes",
    "PROBLEM schema version: likes.lanes is 2, but this database was started with 16 => set likes.lanes = 16",
  );
});

test("a schema that is missing, and one from a later release", async () => {
  const bare = await startSite(servers, { origins: 0 });
  assertFindings(await doctor({}, bare), "PROBLEM schema version: the schema is at version 0,.*seawall migrate");
  assert.deepEqual(await bare.sql("SHOW TABLES"), []);

  await run([...bare.origins[0].seawall, "migrate"]);
  await bare.sql("UPDATE settings SET value = 99 WHERE name = 'schema'");
  assertFindings(await doctor({}, bare), "warning schema version: the schema is at version 99, from a later release");
  assert.deepEqual(await bare.sql("SELECT name FROM settings ORDER BY name"), [{ name: "lanes" }, { name: "schema" }]);
});

test("a MySQL that is read-only, or does not sync its commits", async (context) => {
  context.after(() => mysql.sql("SET GLOBAL read_only = 0, GLOBAL innodb_flush_log_at_trx_commit = 1"));
  await mysql.sql("SET GLOBAL read_only = 1, GLOBAL innodb_flush_log_at_trx_commit = 2");
  assertFindings(
    await doctor(),
    `PROBLEM MySQL: ${address(mysql)} is read-only`,
    `PROBLEM MySQL: ${address(mysql)} does not sync.*innodb_flush_log_at_trx_commit = 1`,
  );
});

test("an origin's machine whose clock is off", async () => {
  const clock = new Clock(join(scratchPlace().folder, "skew"));
  clock.skew(55_000);
  const stores = [mysql, ...redis.nodes].map(address);
  assertFindings(
    await doctor({}, site, await clock.environment()),
    ...stores.map((store) => `PROBLEM clock skew: ${store} is 5\\d{4} ms behind this machine.*NTP`),
  );
});

test("a MySQL whose clock is off", async (context) => {
  const url = await mysqlUser("SELECT");
  context.after(() => mysql.sql("SET GLOBAL init_connect = ''"));
  await mysql.sql("SET GLOBAL init_connect = 'SET timestamp = UNIX_TIMESTAMP() + 550'");
  assertFindings(await doctor({ mysql: { url } }), `PROBLEM clock skew: ${address(mysql)} is 5\\d{5} ms ahead of`);
});

test("source queries that are broken, unreachable or without an index", async () => {
  const key = "source queries: namespaces.goods.source";
  const cases: [source: Config, finding: string][] = [
    [{ query: "SELECT id, colour FROM shop.goods WHERE id IN (:ids)" }, `PROBLEM ${key}: .*Unknown column 'colour'`],
    [{ query: "SELECT name FROM shop.goods WHERE id IN (:ids)" }, `PROBLEM ${key}: .*a column named id`],
    [{ query: "SELECT id FROM shop.goods" }, `PROBLEM ${key}: the query must hold :ids`],
    [{ url: `mysql://root@${HOST}:${await freePort()}` }, `PROBLEM ${key}: the connection .* => start MySQL at`],
    [
      { query: "SELECT name AS id FROM shop.goods WHERE name IN (:ids)" },
      `warning ${key} reads all of the table goods`,
    ],
    [{ query: "SELECT id FROM shop.goods WHERE LOWER(id) IN (:ids)" }, `warning ${key} reads all .* => index`],
  ];
  for (const [source, finding] of cases) assertFindings(await doctor(withSource(source)), finding);
});

test("one Redis without a replica is no problem, nor is a command that it forbids", async (context) => {
  const node = await startRedisNode(scratchPlace(), 0, false, ["--slowlog-log-slower-than", "-1"]);
  context.after(() => node.stop());
  await node.command("ACL", "SETUSER", "limited", "on", ">word", "~*", "+@all", "-slowlog");
  assertFindings(
    await doctor({ redis: { urls: [`redis://limited:word@${address(node)}`] } }),
    `warning replicas: ${address(node)} has no working replica.*safe but slower`,
    `warning slow log: ${address(node)} could not be checked: .*permission`,
  );
});

test("a MySQL user that does not exist is named as the cause, whichever plugin MySQL pretends that it has", async () => {
  for (let attempt = 0; attempt < 12; attempt++) {
    const { findings } = await doctor({ mysql: { url: `mysql://${fresh()}:x@${address(mysql)}/${site.name}` } });
    assert.match(findings[0].fact, /Access denied/);
  }
});

test("stores that refuse it are problems, the rest is skipped, and no password is printed", async () => {
  const password = fresh();
  const report = await doctor({
    redis: { urls: [`redis://nobody:${password}@${address(first)}`] },
    mysql: { url: `mysql://nobody:${password}@${address(mysql)}/${site.name}` },
  });
  assert.deepEqual(
    report.findings.map(({ check }) => check),
    ["Redis", "MySQL", "source queries"],
  );
  assert.match(report.findings[1].fact, /Access denied/);
  assert.equal(report.printed.match(/^skipped /gm)?.length, CHECKS - 3, report.printed);
  assert.ok(!report.printed.includes(password));
});
