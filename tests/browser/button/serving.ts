import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { bundleButton } from "../../../tools/stack/button.ts";
import { edge, origin } from "./rig.ts";

test("both tiers serve the bundle of the present sources, in under 6 KB gzipped", async () => {
  const source = await bundleButton();
  assert.ok(gzipSync(source).length < 6_000);
  for (const client of [edge, origin]) {
    const { text, headers } = await client.call("GET", "/v1/button.js");
    assert.ok(text === source, "shared/assets/button.js is out of date: run ./x build button");
    assert.equal(headers.get("content-type"), "text/javascript; charset=utf-8");
    assert.equal(headers.get("cache-control"), "public, max-age=3600");
  }
});

test("the demo is off unless it is asked for, and the dashboard is not on the public port", async () => {
  for (const path of ["/demo", "/demo/feed.js", "/", "/dashboard/main.js"]) {
    assert.equal((await origin.call("GET", path)).status, 404, path);
  }
});
