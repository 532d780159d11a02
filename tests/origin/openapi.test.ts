import assert from "node:assert/strict";
import { after, test } from "node:test";
import { call, type Reply, startServers, startSite } from "../../tools/stack/index.ts";
import { type Operation, operations } from "../../tools/stack/openapi.ts";

const servers = await startServers({ redis: "single" });
const site = await startSite(servers);
const { client, secrets } = site;
after(async () => {
  await site.stop();
  await servers.stop();
});

await client.putItem("a", { title: "Tides" });
await client.likeAll("a", ["ann", "bob"]);
await client.likeAll("b", ["ann"]);
await client.drain();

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
  [200, "GET", "/v1/items/posts/a"],
  [200, "GET", "/v1/button.js"],
  [200, "POST", "/v1/batch/likes", { ops: [like, { ...like, id: "" }] }],
  [200, "POST", "/v1/batch/read", { ns: "posts", ids: ["a"] }],
  [200, "POST", "/v1/batch/read", { ns: "posts", ids: ["a", "c"], user: "ann", items: true }],
  [204, "PUT", "/admin/items/posts/d", [1, 2]],
  [409, "PUT", "/admin/items/goods/d", {}],
  [204, "DELETE", "/admin/items/posts/d"],
  [204, "POST", "/admin/invalidate/posts/d"],
  [204, "POST", "/admin/flush/goods"],
  [204, "PUT", "/admin/hot/posts/a?rate=5000&until=2999-01-01T00:00:00Z"],
  [200, "GET", "/admin/hot?sample=1"],
  [204, "DELETE", "/admin/hot/posts/a"],
  [200, "GET", "/admin/likers/posts/a?limit=1"],
  [200, "DELETE", "/admin/users/bob?visitor=false"],
  [200, "GET", "/admin/status"],
  [200, "POST", "/admin/reconcile"],
  [200, "GET", "/admin/status"],
  [200, "GET", "/metrics"],
  [200, "GET", "/healthz"],
  [200, "GET", "/readyz"],
];

function urlOf({ tag }: Operation, target: string): string {
  return (tag === "admin" ? client.adminUrl : client.url) + target;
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
