import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { ROOT } from "../../../tools/stack/index.ts";
import { edge, origin } from "./rig.ts";

test("both tiers serve the script as written, in under 6 KB gzipped", async () => {
  const source = readFileSync(join(ROOT, "shared/assets/button.js"), "utf8");
  assert.ok(gzipSync(source).length < 6_000);
  for (const client of [edge, origin]) {
    const { text, headers } = await client.call("GET", "/v1/button.js");
    assert.equal(text, source);
    assert.equal(headers.get("content-type"), "text/javascript; charset=utf-8");
    assert.equal(headers.get("cache-control"), "public, max-age=3600");
  }
});

test("the demo is off unless it is asked for, and the dashboard is not on the public port", async () => {
  for (const path of ["/demo", "/demo/feed.js", "/", "/dashboard/main.js"]) {
    assert.equal((await origin.call("GET", path)).status, 404, path);
  }
});
