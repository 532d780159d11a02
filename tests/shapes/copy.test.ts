import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { spawnGroup } from "../../tools/stack/child.ts";
import { eventually, serversForFile, type Site, type SiteOptions } from "../../tools/stack/index.ts";
import { refusalOf, siteForTest } from "../origin/rig.ts";
import { csv, importText } from "../origin/transfer.ts";
import { assertCopies, copy, furnish } from "./copying.ts";

const servers = await serversForFile("single");
const EMBEDDED: SiteOptions = { database: "sqlite", redis: false };

/** It has a config, and no tables. */
async function emptySite(context: TestContext, options: SiteOptions = {}): Promise<Site> {
  const site = await siteForTest(context, servers, { ...options, origins: 0 });
  await site.addOrigin();
  return site;
}

async function assertRefused(source: Site, target: Site, cause: RegExp): Promise<void> {
  const { status, stderr } = await copy(source, target);
  assert.equal(status, 1);
  assert.match(stderr, cause);
}

test("everything moves from SQLite to MySQL, from 16 lanes to 256, and back to SQLite", async (context) => {
  let source = await siteForTest(context, servers, EMBEDDED);
  await furnish(source);
  for (const shape of [{}, { config: { likes: { lanes: 256 } } }, EMBEDDED]) {
    const target = await emptySite(context, shape);
    await assertCopies(source, target);
    await source.stop();
    source = target;
  }
});

test("the environment applies to the source alone, and a target must be empty", async (context) => {
  const source = await siteForTest(context, servers, { env: { SEAWALL__LIKES__LANES: "4" } });
  (await source.client.like("a", "ann")).ok();
  const target = await emptySite(context);
  assert.equal((await copy(source, target)).status, 0);
  assert.deepEqual(await target.sql("SELECT value FROM settings WHERE name = 'lane_count'"), [{ value: 16 }]);
  await assertRefused(source, target, /the target: it holds likes and unlikes, and must be empty/);
  assert.equal(await (await target.origins[0].start()).client.count("a"), 1);
});

test("a copy that is killed keeps origins off the target, and goes on where it stopped", async (context) => {
  const source = await siteForTest(context, servers, EMBEDDED);
  await importText(
    source,
    csv("ns,id,user", 200_000, (index) => `posts,post${index % 50},fan${index}`),
  );
  const target = await emptySite(context);
  const command = [...source.origins[0].seawall, "copy", "--to", target.origins[0].configFile] as const;
  const child = await spawnGroup(command, "ignore", {});
  await eventually(async () => (await target.sql("SELECT 1 FROM jobs WHERE report IS NOT NULL")).length > 0);
  child.kill("SIGKILL");
  assert.match(await refusalOf(target, {}), /a copy into this database is unfinished/);

  // The first rows are not written again, so nothing but the comparison can notice this.
  await target.sql("UPDATE jobs SET holder = NULL; UPDATE likes SET version = 0 ORDER BY ns, id LIMIT 1");
  await assertRefused(source, target, /the likes and unlikes differ/);
  assert.match(await refusalOf(target, {}), /unfinished/);
  await target.sql("UPDATE likes SET version = 1 WHERE version = 0");
  assert.match((await copy(source, target)).stdout, /200000 likes and unlikes/);
  assert.equal(await (await target.origins[0].start()).client.count("post7"), 4000);
});

test("a source with likes that its database lacks is refused", async (context) => {
  const source = await siteForTest(context, servers);
  await source.stop();
  const outbox = (await servers.redis.keys(`${source.name}:2:{*}:outbox*`))[0].replace(/outbox.*/, "outbox");
  await servers.redis.command("XADD", outbox, "*", "size", 1, "changes", "");
  await assertRefused(source, await emptySite(context), /the source has a backlog/);
});
