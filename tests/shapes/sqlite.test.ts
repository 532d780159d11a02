// The embedded shape under what can befall one file.

import assert from "node:assert/strict";
import { chmodSync, copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { test, type TestContext } from "node:test";
import {
  attempt,
  buildOrigin,
  eventually,
  fresh,
  type Origin,
  run,
  scratchPlace,
  type Site,
  startSite,
  together,
} from "../../tools/stack/index.ts";
import { sqliteSql } from "../../tools/stack/sqlite.ts";
import { assertProblem, numbered, refusalOf } from "../origin/rig.ts";
import { seawall } from "../origin/transfer.ts";
import { Fans, promptRefusal } from "./rig.ts";

const NOBODY = 65_534;
const DISK_BYTES = 8 << 20;

async function embeddedSite(context: TestContext, origins = 1): Promise<Site> {
  const site = await startSite({}, { origins });
  context.after(async () => {
    await site.stop();
    for (const origin of site.origins.filter(({ exitCode }) => exitCode !== null)) {
      assert.doesNotMatch(origin.log(), /panicked/);
    }
  });
  return site;
}

function fansOf(context: TestContext, { client }: Site): Fans {
  const fans = new Fans(client);
  context.after(() => fans.stop());
  return fans;
}

function assertSound(file: string): void {
  assert.deepEqual(sqliteSql(file, "PRAGMA integrity_check"), [{ integrity_check: "ok" }]);
}

test("kill -9 in mid-traffic loses no like that was acknowledged", async (context) => {
  const site = await embeddedSite(context);
  const fans = fansOf(context, site);
  for (let kills = 0; kills < 5; kills++) {
    await fans.untilMore(100);
    await site.origins[0].restart();
  }
  await fans.stop();
  assert.notEqual(fans.inDoubt.length, 0, "no kill caught a like under way");
  await fans.assertKept(site.client);
  assert.match(await seawall(site, "reconcile", "--all"), /repaired 0\./);
  assert.deepEqual((await site.client.call("GET", "/v1/top/posts")).json(), {
    top: [{ id: fans.post, count: await site.client.count(fans.post) }],
  });
  assertSound(site.sqliteFile);
});

test("likes wait for a short lock, get no 200 before their commit, and then share one", async (context) => {
  const { client, sqliteFile } = await embeddedSite(context);
  const users = numbered("fan", 50);
  await together(users.length, () => client.count("a"));
  using other = new DatabaseSync(sqliteFile, { timeout: 10_000 });
  other.exec("BEGIN IMMEDIATE");
  let answered = 0;
  const replies = users.map((user) => client.like("a", user).finally(() => answered++));
  await eventually(async () => (await client.metric("seawall_like_operations_total")) === users.length);
  assert.equal(answered, 0);
  other.exec("COMMIT");
  for (const reply of await Promise.all(replies)) reply.ok();

  assert.equal(await client.metric("seawall_like_batch_size_sum"), users.length);
  const commits = await client.metric("seawall_like_batch_size_count");
  assert.ok(commits <= 5, `${commits} commits for ${users.length} likes`);
  assert.equal(await client.count("a"), users.length);
});

test("under a long lock, likes are refused promptly, reads go on, and a refused click undoes no later one", async (context) => {
  const { client, sqliteFile } = await embeddedSite(context);
  await client.likeAll("a", ["ann"]);
  await client.putItem("a", { title: "Tides" });
  using other = new DatabaseSync(sqliteFile, { timeout: 10_000 });
  other.exec("BEGIN IMMEDIATE");
  await together(20, (index) => promptRefusal(() => client.like("a", `fan${index}`)));
  assert.deepEqual(
    [await client.count("a"), await client.count("unread"), await client.liked("a", "ann")],
    [1, 0, true],
  );
  assert.deepEqual((await client.item("a")).json(), { title: "Tides" });
  other.exec("COMMIT");

  await together(20, (index) => eventually(async () => (await client.like("a", `fan${index}`, false)).ok()));
  await client.drain();
  assert.deepEqual(await client.likers("a"), ["ann"]);
});

interface SmallDisk {
  fill(): unknown;
  free(): unknown;
  cause: RegExp;
}

/** A tmpfs that only the origin sees, and that goes with it. Where that is not allowed, a limit on its files' size. */
async function onSmallDisk(origin: Origin, folder: string): Promise<SmallDisk> {
  const mount = `mount -t tmpfs -o size=${DISK_BYTES} tmpfs "$0" && exec "$@"`;
  const mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, folder] as const;
  if ((await attempt([...mounted, "true"])).status === 0) {
    origin.spec.command = [...mounted, ...origin.spec.command];
    const ballast = () => `/proc/${origin.pid}/root${folder}/ballast`;
    return {
      fill: () => assert.throws(() => writeFileSync(ballast(), Buffer.alloc(DISK_BYTES)), { code: "ENOSPC" }),
      free: () => rmSync(ballast()),
      cause: /disk is full/,
    };
  }
  origin.spec.command = ["sh", "-c", 'trap "" XFSZ; exec "$@"', "sh", ...origin.spec.command];
  const limit = (bytes: string) => run(["prlimit", `--pid=${origin.pid}`, `--fsize=${bytes}:`]);
  return { fill: () => limit("262144"), free: () => limit("unlimited"), cause: /disk/ };
}

test("on a full disk, likes are refused with the cause and reads go on, and freeing space is all it takes", async (context) => {
  const [site, { folder }] = [await embeddedSite(context, 0), scratchPlace()];
  const origin = await site.addOrigin({ config: { sqlite: { path: join(folder, "seawall.db") } } });
  const disk = await onSmallDisk(origin, folder);
  const { client } = await origin.start();
  const fans = fansOf(context, site);
  await fans.untilMore(20);
  await client.likeAll("a", ["ann"]);
  await disk.fill();

  await eventually(async () => {
    await client.likeAll(fresh(), numbered("filler", 1000));
    assertProblem(await client.like("b", fresh()), 503, disk.cause);
  });
  await eventually(() => fans.inDoubt.length > 0);
  assert.deepEqual([await client.count("a"), await client.liked("a", "ann")], [1, true]);
  assert.match(origin.log(), disk.cause);

  await disk.free();
  await fans.untilMore(100);
  await fans.stop();
  await fans.assertKept(client);
  assert.equal((await client.admin("POST", "/admin/reconcile")).json<{ repaired: number }>().repaired, 0);
});

test("a folder that cannot be written stops the start, whether or not the file is there", async (context) => {
  const site = await embeddedSite(context);
  await site.stop();
  // Root may write anywhere, so the origin runs as nobody, from where nobody can read it.
  const { folder } = scratchPlace();
  const [data, binary, config] = ["data", "seawall", "seawall.toml"].map((name) => join(folder, name));
  const user = process.getuid?.() === 0 ? [`--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"] : [];
  mkdirSync(data);
  copyFileSync(await buildOrigin(), binary);
  await seawall(site, "backup", join(data, "old.db"));
  writeFileSync(config, readFileSync(join(dirname(site.sqliteFile), "origin-0.toml")));
  for (const path of [folder, binary, config]) chmodSync(path, 0o755);
  chmodSync(join(data, "old.db"), 0o666);
  chmodSync(data, 0o555);
  context.after(() => chmodSync(data, 0o755));

  for (const name of ["new.db", "old.db"]) {
    const command = ["timeout", "20", "setpriv", ...user, binary, "serve"] as const;
    const { status, stderr } = await attempt(command, {
      cwd: folder,
      env: { SEAWALL__SQLITE__PATH: join(data, name) },
    });
    assert.equal(status, 1, stderr);
    assert.match(stderr, /cannot be written/);
    assert.ok(stderr.includes(data), stderr);
  }
});

test("a second serve on the file is refused, and the first goes on", async (context) => {
  const site = await embeddedSite(context);
  assert.match(await refusalOf(site, {}), /\.db is in use by another `seawall serve`/);
  const alias = join(scratchPlace().folder, "alias.db");
  await run(["ln", "--symbolic", site.sqliteFile, alias]);
  assert.match(await refusalOf(site, { sqlite: { path: alias } }), /is in use by another `seawall serve`/);
  (await site.client.like("a", "ann")).ok();

  await site.origins[0].kill();
  const { client } = await site.origins[1].start();
  assert.equal(await client.count("a"), 1);
});

test("a file that is not a database stops the start, and is left as it is", async (context) => {
  const site = await embeddedSite(context, 0);
  const text = "ns,id,user\n".repeat(100);
  writeFileSync(site.sqliteFile, text);
  assert.match(await refusalOf(site, {}), /not a database/);
  assert.equal(readFileSync(site.sqliteFile, "utf8"), text);
});

test("a backup under traffic holds every like from before it, and can be served", async (context) => {
  const site = await embeddedSite(context);
  const file = join(scratchPlace().folder, "backup.db");
  await site.client.putItem("a", { title: "Tides" });
  for (const post of numbered("old", 20)) await site.client.likeAll(post, numbered("fan", 1000));
  const fans = fansOf(context, site);
  await fans.untilMore(200);
  const due = [...fans.acknowledged];
  await seawall(site, "backup", file);
  await fans.untilMore(50);
  await fans.stop();
  assert.deepEqual(fans.inDoubt, []);
  assertSound(file);

  const restored = await (await site.addOrigin({ config: { sqlite: { path: file } } })).start();
  await fans.assertKept(restored.client, due);
  assert.deepEqual(
    [await restored.client.count("old7"), (await restored.client.item("a")).json()],
    [1000, { title: "Tides" }],
  );
  assert.match((await restored.cli("reconcile", "--all")).stdout, /repaired 0\./);
  (await restored.client.like("a", "ann")).ok();

  for (const target of [file, site.sqliteFile]) {
    const { status, stderr } = await site.origins[0].cli("backup", target);
    assert.equal(status, 1);
    assert.match(stderr, /exists/);
  }
});
