import assert from "node:assert/strict";
import { test } from "node:test";
import { call, newSecrets, type Origin, OriginClient, type Secrets, serversForFile } from "../../tools/stack/index.ts";
import { anotherOrigin, assertProblem, siteForTest, visitorToken } from "./rig.ts";

const servers = await serversForFile("single");
const LIKE = { ns: "posts", id: "a", user: "fan", liked: true };

/** Every admin route that needs a token, with `posts` as its namespace where it has one. */
const ADMIN_ROUTES = [
  ["PUT", "/admin/items/posts/a"],
  ["DELETE", "/admin/items/posts/a"],
  ["POST", "/admin/invalidate/posts/a"],
  ["POST", "/admin/flush/posts"],
  ["PUT", "/admin/hot/posts/a"],
  ["DELETE", "/admin/hot/posts/a"],
  ["GET", "/admin/likers/posts/a"],
  ["DELETE", "/admin/users/fan"],
  ["POST", "/admin/reconcile"],
  ["GET", "/admin/hot"],
  ["GET", "/admin/status"],
  ["GET", "/metrics"],
] as const;

function tokens(count: number): string[] {
  return Array.from({ length: count }, () => newSecrets().service);
}

test("a namespace opens only what it names, and keeps items and top closed by default", async (context) => {
  const namespaces = { plain: {}, closed: { likes: "service", counts: "service" } };
  const { client, secrets } = await siteForTest(context, servers, { config: { namespaces } });
  await client.putItem("a", {}, "plain");
  await client.putItem("a", {}, "closed");
  const token = client.token("fan");
  for (const [method, path, isOpenByDefault] of [
    ["PUT", "/v1/likes/NS/a", true],
    ["DELETE", "/v1/likes/NS/a", true],
    ["GET", "/v1/me/liked/NS?id=a", true],
    ["GET", "/v1/me/likes/NS", true],
    ["GET", "/v1/counts/NS/a", true],
    ["GET", "/v1/counts/NS?id=a", true],
    ["GET", "/v1/items/NS/a", false],
    ["GET", "/v1/top/NS", false],
  ] as const) {
    const plain = await client.call(method, path.replace("NS", "plain"), { token });
    assert.equal(plain.status, isOpenByDefault ? 200 : 403, path);
    assertProblem(await client.call(method, path.replace("NS", "closed"), { token }), 403, /for the service only/);
  }

  assert.deepEqual(await client.likeAll("b", ["fan"], true, "closed"), [{ liked: true, changed: true, count: 1 }]);
  for (const path of ["/v1/counts/closed/a", "/v1/counts/closed?id=a", "/v1/items/closed/a", "/v1/top/closed"]) {
    const reply = (await client.call("GET", path, { token: secrets.service })).ok();
    assert.equal(reply.headers.get("cache-control"), "private, no-store");
  }
  assertProblem(await client.call("GET", "/edge/v1/items/closed/a", { token: secrets.service }), 403, /service only/);
});

test("each kind of token opens only its own routes, and each port has only its own", async (context) => {
  const { client, secrets } = await siteForTest(context, servers);
  const user = client.token("fan");
  for (const token of [undefined, user, secrets.admin]) {
    for (const path of ["/v1/batch/likes", "/v1/batch/read", "/edge/v1/likes", "/edge/v1/counts", "/edge/v1/liked"]) {
      assertProblem(await client.call("POST", path, { token, body: {} }), 401, /Bearer|service token/);
    }
  }
  for (const [method, path] of ADMIN_ROUTES) {
    for (const token of [undefined, user, secrets.service]) {
      assertProblem(await call(method, client.adminUrl + path, { token }), 401, /Bearer|admin token/);
    }
    assert.equal((await client.call(method, path, { token: secrets.admin })).status, 404, path);
  }
  assertProblem(await client.call("PUT", "/v1/likes/posts/a", { token: secrets.service }), 401, /JWT/);
  assert.equal((await call("PUT", `${client.adminUrl}/v1/likes/posts/a`, { token: user })).status, 404);
});

test("a service token is held to its scopes and namespaces", async (context) => {
  const [likes, read, edge, goods] = tokens(4);
  const service_tokens = [
    { token: likes, scopes: ["likes"] },
    { token: read, scopes: ["read"] },
    { token: edge, scopes: ["edge"] },
    { token: goods, namespaces: ["goods"] },
  ];
  const config = { auth: { service_tokens }, namespaces: { posts: { top: "service" } } };
  const { client } = await siteForTest(context, servers, { config });
  for (const [path, body, allowed] of [
    ["/v1/batch/likes", { ops: [LIKE] }, likes],
    ["/v1/batch/read", { ns: "posts", ids: ["a"] }, read],
    ["/edge/v1/counts", { queries: [] }, edge],
  ] as const) {
    for (const token of [likes, read, edge]) {
      const reply = await client.call("POST", path, { token, body });
      if (token === allowed) reply.ok();
      else assertProblem(reply, 403, /lacks the scope/);
    }
  }
  for (const token of [likes, read, edge, goods]) {
    assert.equal((await client.call("GET", "/v1/top/posts", { token })).status, token === read ? 200 : 403);
  }
  const ops = [LIKE, { ...LIKE, ns: "goods" }];
  assert.deepEqual((await client.call("POST", "/v1/batch/likes", { token: goods, body: { ops } })).json(), {
    results: [
      { error: { status: 403, detail: 'the token is not good for "posts"' } },
      { liked: true, changed: true, count: 1 },
    ],
  });
  const page = await client.call("POST", "/v1/batch/read", { token: goods, body: { ns: "posts", ids: ["a"] } });
  assertProblem(page, 403, /not good for "posts"/);
});

test("an admin token is held to its scopes and namespaces", async (context) => {
  const [reader, goods] = tokens(2);
  const admin_tokens = [
    { token: reader, scopes: ["read"] },
    { token: goods, namespaces: ["goods"] },
  ];
  const { client } = await siteForTest(context, servers, { config: { auth: { admin_tokens } } });
  for (const [method, path] of ADMIN_ROUTES) {
    const as = (token: string) => call(method, client.adminUrl + path, { token });
    if (method === "GET") (await as(reader)).ok();
    else assertProblem(await as(reader), 403, /lacks the scope "write"/);
    if (method !== "GET" || path.includes("posts")) assertProblem(await as(goods), 403, /not good for|limited to some/);
  }
  (await call("POST", `${client.adminUrl}/admin/flush/goods`, { token: goods })).ok();
});

test("every secret can be rotated: both work while both are listed, and the old one stops after", async (context) => {
  const site = await siteForTest(context, servers);
  const [old, next] = [site.secrets, newSecrets()];
  const listing = (...all: Secrets[]) =>
    anotherOrigin(site, {
      auth: {
        jwt_secrets: all.map((secrets) => secrets.jwt),
        visitor_secrets: all.map((secrets) => secrets.visitor),
        service_tokens: all.map((secrets) => secrets.service),
        admin_tokens: all.map((secrets) => secrets.admin),
      },
    });
  const [during, afterwards] = [await listing(next, old), await listing(next)];
  const statuses = async ({ url, adminUrl }: Origin, secrets: Secrets, visitor: string) => {
    const client = new OriginClient(url, adminUrl, secrets);
    const replies = await Promise.all([
      client.like("a", "fan"),
      client.call("PUT", "/v1/likes/posts/a", { token: visitor }),
      client.service("/v1/batch/likes", { ops: [] }),
      client.admin("GET", "/admin/hot"),
    ]);
    return replies.map((reply) => reply.status);
  };
  const visitor = await visitorToken(site.client);
  const renewed = await visitorToken(during.client, visitor);
  assert.deepEqual(await statuses(during, old, visitor), [200, 200, 200, 200]);
  assert.deepEqual(await statuses(during, next, renewed), [200, 200, 200, 200]);
  assert.deepEqual(await statuses(afterwards, old, visitor), [401, 401, 401, 401]);
  assert.deepEqual(await statuses(afterwards, next, renewed), [200, 200, 200, 200]);
  await site.client.drain();
  assert.equal((await site.client.likers("a")).length, 2);
});

test("only the configured pages may call from a browser, and never the admin port", async (context) => {
  const page = "https://blog.example";
  const { client } = await siteForTest(context, servers, { config: { server: { cors_origins: [page] } } });
  for (const origin of [page, "https://other.example"]) {
    for (const method of ["OPTIONS", "PUT"]) {
      const { headers } = await client.call(method, "/v1/likes/posts/a", { headers: { origin } });
      assert.equal(headers.get("access-control-allow-origin"), origin === page ? page : null);
      assert.equal(headers.get("vary"), "Origin");
    }
  }
  const preflight = await client.call("OPTIONS", "/v1/likes/posts/a", { headers: { origin: page } });
  assert.match(preflight.headers.get("access-control-allow-headers") ?? "", /authorization/i);
  assert.match(preflight.headers.get("access-control-allow-methods") ?? "", /PUT/);
  const admin = await call("GET", `${client.adminUrl}/healthz`, { headers: { origin: page } });
  assert.equal(admin.headers.get("access-control-allow-origin"), null);
});
