import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { Proxy } from "../edge/proxy.ts";
import { eventuallyEqual, newSecrets, serversForFile, signJwt, together, userToken } from "../../tools/stack/index.ts";
import { CLAIMS, newKey } from "../../tools/stack/issuer.ts";
import { anotherOrigin, assertProblem, numbered, siteForTest, visitorToken } from "./rig.ts";

const servers = await serversForFile("single");
const POST = "/v1/likes/posts/post";

function claimsOf(token: string): { sub: string; exp: number } {
  return JSON.parse(Buffer.from(token.split(".")[1], "base64url").toString());
}

async function siteWithIssuer(context: TestContext, keys: object[]) {
  const issuer = await Proxy.start("");
  issuer.intercept = async () => ({ status: 200, headers: {}, text: JSON.stringify({ keys }) });
  context.after(() => issuer.close());
  const auth = { jwks_url: `${issuer.url}/keys`, issuer: CLAIMS.iss, audience: CLAIMS.aud };
  const site = await siteForTest(context, servers, { config: { auth } });
  return { site, issuer, like: (token: string) => site.client.call("PUT", POST, { token }) };
}

test("a missing or bad HS256 token gets 401 with its cause", async (context) => {
  const { client, secrets } = await siteForTest(context, servers);
  const signed = (claims: object, header?: object) => signJwt({ ...CLAIMS, ...claims }, secrets.jwt, header);
  for (const [token, cause] of [
    [undefined, /Authorization: Bearer/],
    ["nonsense", /well-formed/],
    [userToken("fan", newSecrets().jwt), /signature/],
    [signed({}).replace(/[^.]+$/, ""), /signature/],
    [signed({}, { alg: "none" }), /algorithm/],
    [signed({}, { alg: "RS256" }), /JWKS/],
    [userToken("fan", secrets.jwt, -60), /expired/],
    [signed({ exp: undefined }), /"exp"/],
    [signed({ nbf: CLAIMS.exp }), /not valid yet/],
    [signed({ sub: undefined }), /"sub"/],
    [signed({ sub: "x".repeat(129) }), /129 bytes/],
    [signed({ padding: "x".repeat(8192) }), /longer than/],
  ] as const) {
    const reply = await client.call("PUT", POST, { token });
    assertProblem(reply, 401, cause);
    assert.equal(reply.headers.get("www-authenticate"), "Bearer");
  }
  for (const path of ["/v1/me/liked/posts?id=a", "/v1/me/likes/posts"]) {
    assertProblem(await client.call("GET", path), 401, /Bearer/);
  }
  assert.equal(await client.count("post"), 0);
});

test("another claim can name the user", async (context) => {
  const { client, secrets } = await siteForTest(context, servers, { config: { auth: { user_claim: "uid" } } });
  (await client.call("PUT", POST, { token: signJwt({ ...CLAIMS, uid: 42 }, secrets.jwt) })).ok();
  assertProblem(await client.like("post", "fan"), 401, /"uid"/);
  await client.drain();
  assert.deepEqual(await client.likers("post"), ["42"]);
});

test("RS256 and ES256 tokens need a published key of their own algorithm, the issuer and the audience", async (context) => {
  const [rsa, curve] = [newKey("RS256", "rsa"), newKey("ES256", "curve")];
  const { site, issuer, like } = await siteWithIssuer(context, [{ kty: "OKP", kid: "other" }, rsa.jwk, curve.jwk]);
  const users = numbered("fan", 10);
  await together(users.length, async (index) =>
    (await like([rsa, curve][index % 2].token({ sub: users[index] }))).ok(),
  );
  assert.equal(issuer.calls.length, 1);
  assertProblem(await like(newKey("RS256", "rsa").token()), 401, /signature/);
  assertProblem(await like(rsa.token({}, { kid: "curve" })), 401, /signature/);
  assertProblem(await like(signJwt(CLAIMS, `${rsa.jwk.n}`, { kid: "rsa" })), 401, /signature/);
  assertProblem(await like(curve.token({ iss: undefined })), 401, /issuer/);
  assertProblem(await like(curve.token({ aud: ["mail"] })), 401, /audience/);
  assertProblem(await site.client.like("post", "fan"), 401, /issuer/);
  await site.client.drain();
  assert.deepEqual(await site.client.likers("post"), users);
});

test("an issuer that is away means 503, and its keys are found without a fetch for each token", async (context) => {
  const key = newKey("ES256", "key");
  const { issuer, like } = await siteWithIssuer(context, [key.jwk]);
  const publish = issuer.intercept;
  issuer.intercept = async () => "cut";
  assertProblem(await like(key.token()), 503, /issuer's keys/);
  issuer.intercept = publish;
  await eventuallyEqual(async () => (await like(key.token())).status, 200);
  assert.equal(issuer.calls.length, 2);
});

test("a visitor likes where visitors may, stays the same on renewal, and is never a user", async (context) => {
  const site = await siteForTest(context, servers);
  const { client } = site;
  const token = await visitorToken(client);
  const { sub, exp } = claimsOf(token);
  assert.equal(Math.round((exp - Date.now() / 1000) / 86_400), 365);
  assert.equal(claimsOf(await visitorToken(client, token)).sub, sub);
  assert.notEqual(claimsOf(await visitorToken(client, client.token(sub))).sub, sub);

  (await client.call("PUT", POST, { token })).ok();
  assert.equal(await client.liked("post", sub), false);
  assert.equal((await client.like("post", sub)).json<{ changed: boolean }>().changed, true);
  assertProblem(await client.call("PUT", "/v1/likes/goods/kettle", { token }), 403, /visitors may not like/);
  await client.drain();
  const { likers } = (await client.admin("GET", "/admin/likers/posts/post")).json<{ likers: { visitor: boolean }[] }>();
  assert.deepEqual(likers.map((liker) => liker.visitor).toSorted(), [false, true]);

  const without = await anotherOrigin(site, { auth: { visitor_secrets: [] } });
  assertProblem(await without.client.call("POST", "/v1/visitors"), 403, /not enabled/);
});

test("likes are limited per user, except in a service's batch", async (context) => {
  const limits = { likes_per_user: { count: 3, per: "1h" } };
  const site = await siteForTest(context, servers, { config: { limits } });
  const { client } = site;
  await together(3, async (index) => (await client.like(`post${index}`, "eager")).ok());
  const refused = await client.like("post0", "eager", false);
  assertProblem(refused, 429, /the limit is 3/);
  assert.ok(refused.headers.has("retry-after"));
  assert.equal(await client.liked("post0", "eager"), true);
  (await client.like("post0", "calm")).ok();
  assert.deepEqual(await client.likeAll("more", ["eager"]), [{ liked: true, changed: true, count: 1 }]);

  const brief = await anotherOrigin(site, { limits: { likes_per_user: { count: 1, per: "1s" } } });
  for (const status of [429, 200]) {
    await eventuallyEqual(async () => (await brief.client.like("post0", "eager")).status, status);
  }
});

test("new visitors are limited per address, which only a trusted proxy can name", async (context) => {
  const limits = { visitors_per_address: { count: 1, per: "1h" } };
  const site = await siteForTest(context, servers, { config: { limits } });
  const proxied = await anotherOrigin(site, { server: { trusted_proxies: ["127.0.0.0/8"] } });
  for (const [{ client }, forwarded, status] of [
    [site, "192.0.2.1", 200],
    [site, "192.0.2.2", 429],
    [proxied, "192.0.2.1", 200],
    [proxied, "192.0.2.2", 200],
    [proxied, "192.0.2.3, 192.0.2.1", 429],
    [proxied, "192.0.2.2, 127.0.0.9", 429],
    [proxied, "2001:db8:0:1::1", 200],
    [proxied, "2001:db8:0:1::2", 429],
    [proxied, "2001:db8:0:2::1", 200],
    [proxied, "192.0.2.4:50123", 200],
    [proxied, "192.0.2.4", 429],
    [proxied, "[2001:db8:0:2::1]:50123", 429],
  ] as const) {
    const reply = await client.call("POST", "/v1/visitors", { headers: { "x-forwarded-for": forwarded } });
    assert.equal(reply.status, status, forwarded);
  }
  const token = await visitorToken(proxied.client);
  await together(3, () => visitorToken(site.client, token));
});
