// Jobs among races and restarts, and the subcommands. `tests/shapes` has what each call does.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  call,
  eventually,
  eventuallyEqual,
  fresh,
  serversForFile,
  type Site,
  together,
} from "../../tools/stack/index.ts";
import { assertProblem, keysOf, numbered, siteForTest } from "./rig.ts";
import { csv, importText, seawall } from "./transfer.ts";

const servers = await serversForFile("single");

/** All that the site's tables and keys hold, as text. */
async function everythingStored(site: Site): Promise<string> {
  const tables = await site.sql<Record<string, string>>("SHOW TABLES");
  const rows = await Promise.all(tables.map((table) => site.sql(`SELECT * FROM ${Object.values(table)[0]}`)));
  const reads: Record<string, unknown[]> = {
    string: ["GET"],
    hash: ["HGETALL"],
    set: ["SMEMBERS"],
    zset: ["ZRANGE", 0, -1],
    stream: ["XRANGE", "-", "+"],
  };
  const values = (await keysOf(site, "*")).map(async (key) => {
    const [command, ...args] = reads[await servers.redis.command<string>("TYPE", key)] ?? ["EXISTS"];
    return [key, await servers.redis.command(command as string, key, ...(args as string[]))];
  });
  return [rows.flat().map(Object.values), await Promise.all(values)].join();
}

// Each spends most of its time waiting for a job to begin.
describe("jobs", { concurrency: 3 }, () => {
  test("a merge that loses its origin goes on at another, and users who click meanwhile count once", async (context) => {
    const site = await siteForTest(context, servers, { origins: 1 });
    await importText(
      site,
      csv("ns,id,user", 12_000, (index) => `posts,old,fan${index}`),
    );
    const job = await site.client.startJob("POST", "/admin/subjects/posts/old/merge", { into: "new" });
    await eventually(async () => (await site.client.job(job)).done > 0);
    await site.origins[0].kill();
    const { client } = await (await site.addOrigin()).start();
    const stopped = await client.job(job);
    assert.ok(stopped.state === "running" && stopped.done < 12_000 && (await client.backlog()) !== 0);

    // Some of these users' rows have moved, and some have not.
    await together(600, async (index) =>
      (await client.like(index % 2 ? "old" : "new", `fan${20 * index}`, index % 3 > 0)).ok(),
    );
    await client.finished(job);
    await client.drain();
    await eventuallyEqual(() => client.count("old"), 11_800);
    assert.deepEqual(await site.sql("SELECT id, SUM(liked) + 0e0 AS likes FROM likes GROUP BY id"), [
      { id: "new", likes: 11_800 },
    ]);
    assert.deepEqual((await client.call("GET", "/v1/top/posts?window=1h")).json(), {
      top: [{ id: "new", count: 11_800 }],
    });
    assert.match(await seawall(site, "reconcile", "--all"), /repaired 0\./);
  });

  test("a ban leaves none of the likes that race it, at either origin, and an import passes them over", async (context) => {
    const site = await siteForTest(context, servers, { origins: 2 });
    const racing = site.origins.map(({ client }) =>
      eventually(async () => (await client.like(fresh(), "bot")).status === 403),
    );
    (await site.client.like("a", "bot")).ok();
    const job = await site.client.startJob("PUT", "/admin/bans/bot");
    await Promise.all([...racing, site.client.finished(job)]);
    assert.match(await importText(site, "ns,id,user\nposts,b,bot\nposts,b,ann\n"), /banned/);
    await site.client.drain();
    assert.deepEqual(await site.sql("SELECT id, user FROM likes WHERE liked"), [{ id: "b", user: "ann" }]);
    assert.deepEqual((await site.client.call("GET", "/v1/top/posts")).json(), { top: [{ id: "b", count: 1 }] });
  });

  test("an erased name is nowhere, and an old outbox entry does not bring it back", async (context) => {
    const site = await siteForTest(context, servers);
    const [{ client }, user] = [site, fresh()];
    const ops = numbered("post", 20).map((id, index) => ({ ns: "posts", id, user, liked: index > 4 }));
    await client.batch(ops);
    const lock = await servers.mysql.connect(site.name);
    await lock.query("LOCK TABLES likes WRITE");
    await client.likeAll("post9", [user]);
    const outbox = await eventually(async () => {
      for (const key of await keysOf(site, "outbox")) if (await servers.redis.command("XLEN", key)) return key;
      return false;
    });
    const copyEntry =
      "return redis.call('XADD', KEYS[2], '*', unpack(redis.call('XREVRANGE', KEYS[1], '+', '-')[1][2]))";
    const kept = `kept:${outbox}`;
    await servers.redis.command("EVAL", copyEntry, 2, outbox as string, kept);
    await lock.end();

    assert.ok((await everythingStored(site)).includes(user));
    await client.finished(await client.startJob("DELETE", `/admin/users/${user}?erase=true`));
    await client.drain();
    assert.ok(!(await everythingStored(site)).includes(user));

    await servers.redis.command("EVAL", copyEntry, 2, kept, outbox as string);
    await eventuallyEqual(() => servers.redis.command("XLEN", outbox as string), 0);
    await client.drain();
    assert.ok(!(await everythingStored(site)).includes(user) && !site.origins[0].log().includes(user));
    assert.deepEqual([await client.count("post9"), await client.liked("post9", user)], [0, false]);
  });

  test("a call needs a token for its namespace, and is logged with that token's name", async (context) => {
    const [token, reader] = [fresh() + fresh() + fresh(), fresh() + fresh() + fresh()];
    const admin_tokens = [
      { token, name: "support desk", scopes: ["read", "write"], namespaces: ["posts"] },
      { token: reader, scopes: ["read"] },
    ];
    const { client, origins } = await siteForTest(context, servers, { config: { auth: { admin_tokens } } });
    const remove = (path: string, as = token) => call("DELETE", `${client.adminUrl}/admin/${path}`, { token: as });
    for (const reply of [
      await remove("subjects/goods/a"),
      await remove("bans/ann"),
      await remove("subjects/posts/a", reader),
    ]) {
      assertProblem(reply, 403, /token/);
    }
    assert.equal((await remove("subjects/posts/a")).status, 202);
    await eventually(() => assert.match(origins[0].log(), /support desk.*remove.*posts:a/) ?? true);
    assert.ok(!origins[0].log().includes(token));
  });

  test("the subcommands say what they would do, and do it with no origin running", async (context) => {
    const site = await siteForTest(context, servers, { database: "sqlite", redis: false });
    await site.stop();
    const rows = [
      "old,ann,01",
      "old,bob,01",
      "new,bob,01",
      "spam,ann,01",
      "a,bot,01",
      "a,cy,01",
      "a,dee,09",
      "a,eve,01",
    ];
    await importText(
      site,
      csv("id,user,at", rows.length, (index) => rows[index].replace(/\d+$/, "2024-03-$&")),
      "--ns",
      "posts",
    );
    const commands = [
      ["merge", "posts", "old", "--into", "new"],
      ["remove", "posts", "spam"],
      ["ban", "bot"],
      ["erase", "cy"],
      ["rollback", "posts", "a", "--from", "2024-03-08T00:00:00Z", "--to", "2024-03-10T00:00:00Z"],
    ];
    const before = await seawall(site, "export");
    for (const [index, command] of commands.entries()) {
      assert.match(
        await seawall(site, ...command, "--dry-run"),
        new RegExp(`^This would .* Likes: ${index ? 1 : 2}\\.`),
      );
    }
    assert.equal(await seawall(site, "export"), before);
    await Promise.all(commands.map(async (command) => assert.match(await seawall(site, ...command), /^Done\./)));
    const left = (await seawall(site, "export")).match(/^posts,\w+,\w+/gm);
    assert.deepEqual(left?.toSorted(), ["posts,a,eve", "posts,new,ann", "posts,new,bob"]);
    assert.deepEqual(JSON.parse(await seawall(site, "user", "ann")), {
      ns: "posts",
      id: "new",
      at: "2024-03-01T00:00:00Z",
    });
    assert.match(await seawall(site, "unban", "bot"), /^Lifted the ban/);
    assert.match((await site.origins[0].cli("merge", "posts", "new", "--into", "old")).stderr, /already stands for/);
  });
});
