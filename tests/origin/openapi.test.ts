import assert from "node:assert/strict";
import { after, test } from "node:test";
import { call, type Reply, startServers, startSite } from "../../tools/stack/index.ts";
import { type Operation, operations } from "../../tools/stack/openapi.ts";
import { VOTES, visitorToken } from "./rig.ts";

const servers = await startServers({ redis: "single" });
const site = await startSite(servers, { config: { changes: {}, namespaces: { votes: VOTES } } });
const { client, secrets } = site;
after(async () => {
  await site.stop();
  await servers.stop();
});

await client.putItem("a", { title: "Tides" });
await client.likeAll("a", ["ann", "bob"]);
await client.likeAll("b", ["ann"]);
(await client.react("a", "ann", { reaction: "down" }, "votes")).ok();
await client.drain();
const job = await client.startJob("DELETE", "/admin/subjects/posts/gone");
const hour = { ns: "posts", from: "2020-01-01T00:00:00Z", to: "2020-01-01T01:00:00Z" };

const TOKENS: Record<string, string> = { user: client.token("ann"), service: secrets.service, admin: secrets.admin };
const like = { ns: "posts", id: "a", user: "cy", liked: true };

/** In an order that leaves no list empty. */
const CALLS: [status: number, method: string, target: string, body?: unknown][] = [
  [200, "GET", "/v1/me/likes/posts?limit=1"],
  [200, "GET", "/v1/me/likes/posts"],
  [200, "GET", "/v1/me/liked/posts?id=a&id=c"],
  [200, "PUT", "/v1/likes/posts/c"],
  [200, "DELETE", "/v1/likes/posts/c"],
  [200, "PUT", "/v1/likes/posts?id=c"],
  [200, "DELETE", "/v1/likes/posts?id=c"],
  [200, "GET", "/v1/counts/posts/a"],
  [404, "GET", "/v1/counts/undeclared/a"],
  [200, "GET", "/v1/counts/posts?id=a&id=c"],
  [200, "GET", "/v1/top/posts"],
  [200, "POST", "/v1/visitors"],
  [200, "POST", "/v1/me/adopt", { visitor_token: await visitorToken(client) }],
  [200, "GET", "/v1/me/likes/votes"],
  [200, "GET", "/v1/me/liked/votes?id=a&id=c"],
  [200, "GET", "/v1/top/votes?by=score&window=1h"],
  [200, "PUT", "/v1/likes/votes/c?reaction=clap&amount=3"],
  [200, "DELETE", "/v1/likes/votes/c"],
  [200, "GET", "/v1/counts/votes/a"],
  [200, "GET", "/v1/counts/votes?id=a&id=c"],
  [200, "POST", "/v1/batch/likes", { ops: [{ ...like, ns: "votes", reaction: "clap", amount: 2, visitor: true }] }],
  [200, "POST", "/v1/batch/read", { ns: "votes", ids: ["a", "c"], user: "ann" }],
  [200, "POST", "/v1/batch/likers", { ns: "posts", ids: ["a", "c"], users: ["ann", "cy"] }],
  [200, "GET", "/v1/items/posts/a"],
  [200, "GET", "/v1/button.js"],
  [200, "POST", "/v1/batch/likes", { ops: [like, { ...like, id: "" }] }],
  [200, "POST", "/v1/batch/read", { ns: "posts", ids: ["a"] }],
  [200, "POST", "/v1/batch/read", { ns: "posts", ids: ["a", "c"], user: "ann", items: true }],
  [204, "PUT", "/admin/items/posts/d", [1, 2]],
  [409, "PUT", "/admin/items/goods/d", {}],
  [204, "DELETE", "/admin/items/posts/d"],
  [204, "POST", "/admin/invalidate/posts/d"],
  [204, "POST", "/admin/invalidate/goods", { ids: ["d", "e"] }],
  [204, "POST", "/admin/flush/goods"],
  [204, "PUT", "/admin/hot/posts/a?rate=5000&until=2999-01-01T00:00:00Z"],
  [200, "GET", "/admin/hot?sample=1"],
  [204, "DELETE", "/admin/hot/posts/a"],
  [200, "GET", "/admin/likers/posts/a?limit=1"],
  [200, "DELETE", "/admin/users/bob?visitor=false"],
  [200, "GET", "/admin/likers/votes/a"],
  [200, "GET", "/admin/users/ann"],
  [200, "DELETE", "/admin/users/bob?dry_run=true"],
  [202, "DELETE", "/admin/users/bob?erase=true"],
  [202, "PUT", "/admin/bans/bot"],
  [204, "DELETE", "/admin/bans/bot"],
  [202, "POST", "/admin/subjects/posts/old/merge", { into: "new" }],
  [409, "POST", "/admin/subjects/posts/new/merge", { into: "old" }],
  [202, "DELETE", "/admin/subjects/posts/new"],
  [200, "POST", "/admin/rollback", { ...hour, dry_run: true }],
  [202, "POST", "/admin/rollback", hour],
  [200, "GET", `/admin/jobs/${job}`],
  [200, "GET", "/v1/changes?kinds=like,base,alias,ban,erase"],
  [200, "GET", "/admin/status"],
  [200, "POST", "/admin/reconcile"],
  [200, "GET", "/admin/status"],
  [200, "GET", "/metrics"],
  [200, "GET", "/healthz"],
  [200, "GET", "/readyz"],
];

function urlOf({ isOnAdminPort }: Operation, target: string): string {
  return (isOnAdminPort ? client.adminUrl : client.url) + target;
}

function sendBare(operation: Operation, method: string): Promise<Reply> {
  return call(method, urlOf(operation, operation.path.replaceAll(/\{\w+\}/g, "posts")));
}

test("each path takes exactly the methods that the document lists", async () => {
  for (const listed of Map.groupBy(operations, ({ path }) => path).values()) {
    const allowed = (await sendBare(listed[0], "PATCH")).headers.get("allow")?.split(",");
    const methods = listed.map(({ method }) => method).toSorted();
    assert.deepEqual(allowed?.filter((method) => method !== "HEAD").toSorted(), methods, listed[0].path);
  }
});

test("a route needs a token exactly where the document says so", async () => {
  for (const operation of operations) {
    const reply = await sendBare(operation, operation.method);
    assert.equal(reply.status === 401, operation.token !== undefined, operation.name);
    operation.assertGives(reply);
  }
});

test("real requests and replies fit the document", async (context) => {
  const untried = new Set(operations.map(({ name }) => name));
  for (const [status, method, target, body] of CALLS) {
    await context.test(`${method} ${target}`, async () => {
      const operation = operations.find((each) => each.matches(method, target));
      assert.ok(operation);
      const token = operation.token && TOKENS[operation.token];
      const reply = await call(method, urlOf(operation, target), { token, body });
      assert.equal(reply.status, status, reply.text);
      operation.assertTakes(body);
      operation.assertGives(reply);
      if (status < 400) untried.delete(operation.name);
    });
  }
  assert.deepEqual([...untried], []);
});
