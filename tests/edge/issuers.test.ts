// Tokens with the claims and keys that real providers' have, at the edge and at the origin.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { fresh } from "../../tools/stack/index.ts";
import { newKey } from "../../tools/stack/issuer.ts";
import { Proxy } from "./proxy.ts";
import { assertUnavailable, edgeForTest, siteForFile } from "./rig.ts";

const PAGE = "https://site.example";
const server = await Proxy.start("");
after(() => server.close());

function provider(name: string, alg: "RS256" | "EdDSA", checks: object, claims: object) {
  const [key, iss] = [newKey(alg, "first"), `https://${name}.example`];
  return {
    name,
    key,
    entry: { issuer: iss, jwks_url: `${server.url}/${name}`, user_prefix: `${name}:`, ...checks },
    token: (more = {}, signer = key) => signer.token({ iss, aud: undefined, sub: "42", ...claims, ...more }),
  };
}

const clerk = provider("clerk", "RS256", { azp: [PAGE, "https://www.site.example"] }, { azp: PAGE, sid: "sess_1" });
const cognito = provider("cognito", "RS256", { client_id: "app" }, { client_id: "app", token_use: "access" });
const betterAuth = provider("better-auth", "EdDSA", { audience: PAGE }, { aud: PAGE });
const away = provider("away", "EdDSA", { audience: PAGE }, { aud: PAGE });
const answering = [clerk, cognito, betterAuth];
const issuers = [...answering, away].map(({ entry }) => entry);

server.intercept = async ({ path }) => {
  const key = answering.find(({ name }) => path === `/${name}`)?.key;
  return key ? { status: 200, headers: {}, text: JSON.stringify({ keys: [key.jwk] }) } : "cut";
};
const site = await siteForFile({ auth: { issuers } });

for (const door of ["edge", "origin"]) {
  test(`the ${door} takes each issuer's own tokens, for this site alone`, async (context) => {
    const vars = { JWT_ISSUERS: JSON.stringify(issuers) };
    const client = door === "edge" ? (await edgeForTest(context, site, { vars })).edge : site.client;
    const post = fresh();
    const like = (token: string) => client.call("PUT", `/v1/likes/posts/${post}`, { token });

    assertUnavailable(await like(away.token()));
    for (const { token } of answering) (await like(token())).ok();
    (await client.like(post, "42")).ok();
    for (const [token, cause] of [
      [clerk.token({ azp: "https://other.example" }), /"azp"/],
      [clerk.token({ azp: undefined, aud: PAGE }), /"azp"/],
      [cognito.token({ client_id: "other" }), /"client_id"/],
      [betterAuth.token({ aud: undefined }), /audience/],
      [betterAuth.token({ iss: "https://other.example" }), /issuer/],
      [betterAuth.token({}, newKey("EdDSA", "first")), /signature/],
      [clerk.token({}, cognito.key), /signature/],
    ] as const) {
      const reply = await like(token);
      assert.equal(reply.status, 401);
      assert.match(reply.detail, cause);
    }
    await site.client.drain();
    assert.deepEqual(await site.client.likers(post), ["42", "better-auth:42", "clerk:42", "cognito:42"]);
  });
}
