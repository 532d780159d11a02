import assert from "node:assert/strict";
import { test } from "node:test";
import { type Client, eventuallyEqual, fresh, newSecrets, type Reply, userToken } from "../../tools/stack/index.ts";
import { type Operation, operations } from "../../tools/stack/openapi.ts";
import { edgeForTest, query, siteForFile } from "./rig.ts";

const HEADERS = [
  "access-control-allow-headers",
  "access-control-allow-methods",
  "access-control-allow-origin",
  "access-control-expose-headers",
  "access-control-max-age",
  "allow",
  "cache-control",
  "content-type",
  "etag",
  "retry-after",
  "seawall-ignored",
  "vary",
  "www-authenticate",
  "x-content-type-options",
];
const PAGE = "https://site.example";

const site = await siteForFile({ server: { cors_origins: [PAGE] } });
const origin = site.client;

const ODD_ID = "/blog/文章 +?";
const ODD = encodeURIComponent(ODD_ID);
await origin.putItem(ODD_ID, '{"z": 12345678901234567890123, "a": "价格"}');
await origin.likeAll(ODD_ID, ["fan", "other"]);
await origin.drain();
await eventuallyEqual(() => origin.count(ODD_ID), 2);

const etag = (await origin.item(ODD_ID)).headers.get("etag")!;
const bearer = (token: string) => ({ authorization: `Bearer ${token}` });
const fan = bearer(origin.token("fan"));
const visitorToken = (await origin.call("POST", "/v1/visitors")).json<{ token: string }>().token;
const visitor = bearer(visitorToken);
const ids = (count: number) => query(Array.from({ length: count }, (_, index) => `${index}`));

const CASES: [status: number, method: string, path: string, headers?: Record<string, string>, body?: unknown][] = [
  [200, "PUT", `/v1/likes/posts/${ODD}`, fan],
  [200, "DELETE", `/v1/likes/posts/${fresh()}`, fan],
  [400, "PUT", "/v1/likes/posts/a?reaction=up", fan],
  [400, "PUT", "/v1/likes/posts/a?reaction=UP", fan],
  [400, "PUT", "/v1/likes/posts/a?amount=0", fan],
  [401, "PUT", "/v1/likes/posts/a"],
  [401, "PUT", "/v1/likes/BAD/a%00"],
  [401, "PUT", "/v1/likes/posts/a", { authorization: "Basic YTpi" }],
  [401, "PUT", "/v1/likes/posts/a", bearer("a.b.c")],
  [401, "PUT", "/v1/likes/posts/a", bearer(userToken("fan", site.secrets.jwt, -600))],
  [401, "PUT", "/v1/likes/posts/a", bearer(userToken("fan", newSecrets().jwt))],
  [401, "PUT", "/v1/likes/posts/a", bearer(site.secrets.service)],
  [404, "PUT", "/v1/likes/BAD/a%00", fan],
  [404, "PUT", "/v1/likes/undeclared/a", fan],
  [400, "PUT", "/v1/likes/undeclared/a%00", fan],
  [400, "PUT", `/v1/likes/posts/${"x".repeat(513)}`, fan],
  [400, "PUT", "/v1/likes/posts/%FF", fan],
  [400, "PUT", "/v1/likes/numbers/a", fan],
  [403, "PUT", "/v1/likes/secret/a", fan],
  [403, "PUT", "/v1/likes/goods/a", visitor],
  [405, "GET", "/v1/likes/posts/a"],
  [200, "PUT", `/v1/likes/posts?id=${ODD}`, fan],
  [200, "DELETE", `/v1/likes/posts?id=${fresh()}`, fan],
  [401, "PUT", "/v1/likes/posts?id=a"],
  [400, "PUT", "/v1/likes/posts", fan],
  [400, "PUT", "/v1/likes/posts?id=a&id=b", fan],
  [400, "PUT", "/v1/likes/posts?id=%FF", fan],
  [404, "PUT", "/v1/likes/BAD?id=a", fan],
  [403, "PUT", "/v1/likes/secret?id=a", fan],
  [405, "GET", "/v1/likes/posts?id=a"],
  [404, "PUT", "/v1/likes/posts/", fan],
  [404, "PUT", "/v1/likes/posts/a/b", fan],

  [200, "GET", `/v1/counts/posts/${ODD}`],
  [200, "HEAD", `/v1/counts/posts/${ODD}`],
  [200, "GET", "/v1/counts/posts/a+b", bearer("ignored")],
  [200, "GET", `/v1/counts/posts?id=z&id=${ODD}&id=a+b&id=z&other=1`],
  [200, "GET", `/v1/counts/posts?${ids(100)}`],
  [400, "GET", `/v1/counts/posts?${ids(101)}`],
  [400, "GET", "/v1/counts/posts"],
  [400, "GET", "/v1/counts/posts?id=a&id="],
  [400, "GET", "/v1/counts/posts?id=.."],
  [400, "GET", "/v1/counts/numbers?id=1&id=a"],
  [403, "GET", "/v1/counts/secret/a"],
  [403, "GET", "/v1/counts/secret?id=a"],
  [404, "GET", "/v1/counts/undeclared?id=a"],
  [404, "GET", "/v1/counts/BAD"],
  [404, "GET", "/v1/counts/posts/"],
  [404, "GET", "/v1/counts//a"],
  [405, "POST", "/v1/counts/posts/a"],
  [414, "GET", `/v1/counts/posts?id=${"x".repeat(16 * 1024)}`],
  [414, "GET", `/nowhere?${"x".repeat(16 * 1024)}`],

  [200, "GET", `/v1/me/liked/posts?id=${ODD}&id=b`, fan],
  [401, "GET", "/v1/me/liked/posts?id=a"],
  [400, "GET", "/v1/me/liked/posts", fan],
  [400, "GET", "/v1/me/liked/numbers?id=1&id=a", fan],
  [403, "GET", "/v1/me/liked/secret?id=a", fan],
  [404, "GET", "/v1/me/liked/undeclared?id=a", fan],
  [200, "GET", "/v1/me/likes/posts?limit=1", fan],
  [401, "GET", "/v1/me/likes/posts"],
  [400, "GET", "/v1/me/likes/posts?cursor=nonsense", fan],
  [404, "GET", "/v1/me/likes/BAD", fan],

  [200, "GET", "/v1/top/posts"],
  [200, "GET", "/v1/top/posts?limit=1"],
  [400, "GET", "/v1/top/posts?limit=many"],
  [400, "GET", "/v1/top/posts?limit=0"],
  [200, "GET", "/v1/top/posts?window=24h&by=score&since=1"],
  [400, "GET", "/v1/top/posts?window=2h"],
  [400, "GET", "/v1/top/posts?by=age"],
  [403, "GET", "/v1/top/secret"],
  [404, "GET", "/v1/top/undeclared"],

  [200, "GET", `/v1/items/posts/${ODD}`],
  [200, "HEAD", `/v1/items/posts/${ODD}`],
  [200, "GET", `/v1/items/posts/${ODD}`, { "if-none-match": '"other"' }],
  [304, "GET", `/v1/items/posts/${ODD}`, { "if-none-match": `"other", W/${etag}` }],
  [404, "GET", "/v1/items/posts/missing"],
  [404, "GET", "/v1/items/undeclared/a"],
  [400, "GET", "/v1/items/numbers/a"],
  [403, "GET", "/v1/items/secret/a"],
  [405, "PUT", "/v1/items/posts/a"],

  [200, "POST", "/v1/visitors"],
  [200, "POST", "/v1/visitors", visitor],
  [405, "GET", "/v1/visitors"],
  [200, "POST", "/v1/me/adopt", fan, { visitor_token: visitorToken, more: 1 }],
  [401, "POST", "/v1/me/adopt", {}, { visitor_token: visitorToken }],
  [403, "POST", "/v1/me/adopt", visitor, { visitor_token: visitorToken }],
  [400, "POST", "/v1/me/adopt", fan, {}],
  [413, "POST", "/v1/me/adopt", fan, { visitor_token: "x".repeat(20_000) }],
  [405, "GET", "/v1/me/adopt", fan],
  [200, "GET", "/v1/button.js"],
  [405, "POST", "/v1/button.js"],
  [204, "OPTIONS", "/v1/likes/posts/a"],
  [204, "OPTIONS", "/v1/likes/posts/a", { origin: "https://other.example" }],
  [204, "OPTIONS", "/v1/nowhere"],
  [404, "GET", "/v1/nowhere"],
];

function summary({ status, text, headers }: Reply) {
  const body = text && headers.get("content-type")?.includes("json") ? JSON.parse(text) : text;
  return {
    status,
    body: body?.token ? "a token" : body,
    headers: Object.fromEntries(HEADERS.map((name) => [name, headers.get(name)])),
  };
}

test("every public route in the OpenAPI document has a case that succeeds", () => {
  const isCovered = (operation: Operation) =>
    CASES.some(([status, method, path]) => status === 200 && operation.matches(method, path));
  const routes = operations.filter(({ tag }) => tag === "public");
  assert.notEqual(routes.length, 0);
  for (const operation of routes) assert.ok(isCovered(operation), operation.name);
});

test("the edge and the origin answer alike", async (context) => {
  const { edge } = await edgeForTest(context, site, { vars: { CORS_ORIGINS: PAGE } });
  for (const [status, method, path, headers, body] of CASES) {
    await context.test(`${status} ${method} ${path.slice(0, 60)}`, async () => {
      const send = (client: Client) => client.call(method, path, { headers: { origin: PAGE, ...headers }, body });
      const wanted = summary(await send(origin));
      assert.deepEqual(summary(await send(edge)), wanted);
      assert.equal(wanted.status, status);
    });
  }
});
