import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { eventuallyEqual, fresh, newSecrets, signJwt, together, userToken } from "../../tools/stack/index.ts";
import { CLAIMS, newKey } from "../../tools/stack/issuer.ts";
import { Proxy } from "./proxy.ts";
import { assertUnavailable, edgeForTest, siteForFile } from "./rig.ts";

const site = await siteForFile();

async function edgeWithKeys(context: TestContext, keys: object[]) {
  const issuer = await Proxy.start("");
  context.after(() => issuer.close());
  issuer.intercept = async () => ({ status: 200, headers: {}, text: JSON.stringify({ keys }) });
  const vars = { JWKS_URL: `${issuer.url}/keys`, JWT_ISSUER: CLAIMS.iss, JWT_AUDIENCE: CLAIMS.aud };
  const { edge } = await edgeForTest(context, site, { vars });
  return { issuer, like: (token: string) => edge.call("PUT", `/v1/likes/posts/${fresh()}`, { token }) };
}

function limit(name: string, count: number) {
  return { config: { ratelimits: [{ name, namespace_id: "1", simple: { limit: count, period: 60 } }] } };
}

test("RS256 and ES256 tokens are checked against a key set that is fetched once", async (context) => {
  const [rsa, curve] = [newKey("RS256", "r"), newKey("ES256", "e")];
  const broken = { ...curve.jwk, kid: "broken", x: "AA" };
  const { issuer, like } = await edgeWithKeys(context, [broken, rsa.jwk, curve.jwk]);
  await together(20, async (index) => (await like([rsa, curve][index % 2].token())).ok());
  (await like(curve.token({}, { kid: undefined }))).ok();
  assert.equal(issuer.calls.length, 1);
  assert.match(issuer.calls[0].headers["user-agent"], /^seawall-edge\/\d/);
  for (const [token, cause] of [
    [newKey("ES256", "e").token(), /signature/],
    [curve.token({}, { kid: "r" }), /signature/],
    [signJwt(CLAIMS, rsa.jwk.n!, { kid: "r" }), /signature/],
    [rsa.token({ iss: "https://other.example" }), /issuer/],
    [rsa.token({ aud: "mail" }), /audience/],
    [rsa.token({ exp: 1 }), /expired/],
  ] as const) {
    const reply = await like(token);
    assert.equal(reply.status, 401);
    assert.match(reply.detail, cause);
  }
});

test("unknown key ids refetch the set at a bounded rate, which finds a new key", async (context) => {
  const [old, next] = [newKey("ES256", "old"), newKey("ES256", "next")];
  const keys = [old.jwk];
  const { issuer, like } = await edgeWithKeys(context, keys);
  const started = performance.now();
  await together(100, async (index) => assert.equal((await like(old.token({}, { kid: `${index}` }))).status, 401), 5);
  keys[0] = next.jwk;
  await eventuallyEqual(async () => (await like(next.token())).status, 200);
  assert.equal((await like(old.token())).status, 401);
  assert.ok(issuer.calls.length <= 1 + (performance.now() - started) / 5000, `${issuer.calls.length} fetches`);
});

test("with no key set to be had, a token gets 503 and not 401", async (context) => {
  const key = newKey("ES256", "e");
  const { issuer, like } = await edgeWithKeys(context, [key.jwk]);
  issuer.intercept = async () => "cut";
  const reply = await like(key.token());
  assertUnavailable(reply);
  assert.match(reply.detail, /JWKS_URL/);
});

test("a key set larger than the origin accepts is refused here too", async (context) => {
  const key = newKey("ES256", "e");
  const { like } = await edgeWithKeys(context, [key.jwk, { padding: "x".repeat(256 * 1024) }]);
  assertUnavailable(await like(key.token()));
});

test("any listed secret signs users, named by the configured claim", async (context) => {
  const { jwt: next } = newSecrets();
  const vars = { JWT_SECRETS: `${next}, ${site.secrets.jwt}`, JWT_USER_CLAIM: "uid" };
  const { edge } = await edgeForTest(context, site, { vars });
  const post = fresh();
  const like = (token: string) => edge.call("PUT", `/v1/likes/posts/${post}`, { token });
  (await like(signJwt({ ...CLAIMS, uid: 1 }, next))).ok();
  (await like(signJwt({ ...CLAIMS, uid: "two" }, site.secrets.jwt))).ok();
  assert.match((await like(userToken("three", next))).detail, /"uid"/);
  await site.client.drain();
  assert.deepEqual(await site.client.likers(post), ["1", "two"]);
});

test("likes are limited per user", async (context) => {
  const { edge } = await edgeForTest(context, site, limit("LIKE_LIMIT", 3));
  const post = fresh();
  // The limiter's period may turn once in the middle.
  const replies = await together(7, () => edge.like(post, "eager"), 1);
  assert.equal(replies[2].status, 200);
  assert.equal(replies.find((reply) => reply.status === 429)?.headers.get("retry-after"), "10");
  (await edge.like(post, "calm")).ok();
});

test("new visitors are limited per network, and renewals are not", async (context) => {
  const { edge } = await edgeForTest(context, site, limit("VISITOR_LIMIT", 2));
  const mint = (address: string, token?: string) =>
    edge.call("POST", "/v1/visitors", { token, headers: { "cf-connecting-ip": address } });
  const replies = await together(5, (index) => mint(`2001:db8:0:1::${index}`), 1);
  assert.ok(replies.some((reply) => reply.status === 429));
  (await mint("2001:db8:0:2::1")).ok();
  const { token } = replies[0].json<{ token: string }>();
  await together(5, async () => (await mint("2001:db8:0:1::1", token)).ok());
});

test("a visitor is the same at the edge, at the origin and after renewal, and is no user", async (context) => {
  const { edge } = await edgeForTest(context, site);
  const path = `/v1/likes/posts/${fresh()}`;
  const mint = async (token?: string) => (await edge.call("POST", "/v1/visitors", { token })).json<any>().token;
  const token = await mint();
  const name = JSON.parse(Buffer.from(token.split(".")[1], "base64url").toString()).sub;
  const changes = [
    await edge.call("PUT", path, { token }),
    await site.client.call("PUT", path, { token }),
    await edge.call("PUT", path, { token: await mint(token) }),
    await edge.call("PUT", path, { token: await mint() }),
    await edge.call("PUT", path, { token: edge.token(name) }),
  ].map((reply) => reply.json<any>().changed);
  assert.deepEqual(changes, [true, false, false, true, true]);
  assert.equal((await edge.call("PUT", "/v1/likes/goods/a", { token })).status, 403);
});

test("without VISITOR_SECRETS there are no visitors", async (context) => {
  const { edge } = await edgeForTest(context, site, { vars: { VISITOR_SECRETS: "" } });
  assert.equal((await edge.call("POST", "/v1/visitors")).status, 403);
});

test("a cached reply carries the CORS headers of the page that asks", async (context) => {
  const pages = ["https://a.example", "https://b.example"];
  const { edge } = await edgeForTest(context, site, { vars: { CORS_ORIGINS: pages.join(",") } });
  for (const page of [...pages, "https://other.example", pages[0]]) {
    for (const method of ["OPTIONS", "GET"]) {
      const { headers } = (await edge.call(method, "/v1/counts/posts/a", { headers: { origin: page } })).ok();
      assert.equal(headers.get("access-control-allow-origin"), pages.includes(page) ? page : null);
      assert.equal(headers.get("vary"), "Origin");
    }
  }
});

test("nothing else of the origin can be reached, and the demo only when it is on", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const paths = ["/", "/demo", "/readyz", "/v1/batch/likes", "/v1/batch/read", "/edge/v1/likes", "/admin/status"];
  for (const path of paths) {
    for (const method of ["GET", "POST"]) {
      assert.equal((await edge.call(method, path, { token: site.secrets.service })).status, 404, path);
    }
  }
  assert.equal(proxy.calls.length, 0);
});

test("the demo is passed through without any token", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site, { vars: { DEMO: "true" } });
  proxy.intercept = async (call) => ({ status: 200, headers: { "content-type": "text/html" }, text: call.path });
  assert.equal((await edge.call("GET", "/")).headers.get("location"), "/demo");
  const page = await edge.call("GET", "/demo/feed.js?v=1", { token: site.secrets.service });
  assert.deepEqual([page.text, page.headers.get("content-type")], ["/demo/feed.js?v=1", "text/html"]);
  assert.equal((await edge.call("GET", "/demo/..%2Freadyz")).status, 404);
  assert.deepEqual(
    proxy.calls.map((call) => call.headers.authorization),
    [undefined],
  );
});

test("a service token that the origin refuses is named, and is not the client's 401", async (context) => {
  const { edge } = await edgeForTest(context, site, { vars: { SERVICE_TOKEN: newSecrets().service } });
  for (const reply of [
    await edge.like("a", "fan"),
    await edge.call("GET", "/v1/counts/posts/a"),
    await edge.item("a"),
  ]) {
    assertUnavailable(reply);
    assert.match(reply.detail, /SERVICE_TOKEN/);
  }
});
