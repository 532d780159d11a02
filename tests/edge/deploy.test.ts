import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { readConfig } from "../../tools/stack/config.ts";
import { buildWorker, newSecrets, ROOT, run, scratchPlace, startEdge } from "../../tools/stack/index.ts";

test("wrangler accepts wrangler.toml, and the upload is under 400 KB gzipped", async () => {
  const { folder } = scratchPlace();
  const output = await run(["wrangler", "deploy", "--dry-run", `--outdir=${folder}`], {
    env: { WRANGLER_LOG_PATH: folder },
  });
  assert.match(output, /LIKE_LIMIT \(100 requests\/10s\)/);
  assert.match(output, /VISITOR_LIMIT \(30 requests\/60s\)/);
  const kibibytes = Number(/gzip: ([\d.]+) KiB/.exec(output)?.[1]);
  assert.ok(kibibytes * 1024 < 400_000, output);
});

test("wrangler accepts the route that wrangler.toml suggests", async () => {
  const { folder } = scratchPlace();
  const suggested = readFileSync(join(ROOT, "wrangler.toml"), "utf8").replace(/^# (?=routes = )/m, "");
  const file = join(folder, "wrangler.toml");
  writeFileSync(file, suggested.replace(/^command = .*$/m, ""));
  assert.deepEqual(structuredClone(readConfig(file).routes), [{ pattern: "likes.example.com", custom_domain: true }]);
  const main = join(await buildWorker(), "index.js");
  const output = await run(["wrangler", "deploy", main, `--config=${file}`, "--dry-run", `--outdir=${folder}/out`], {
    env: { WRANGLER_LOG_PATH: folder },
  });
  assert.match(output, /Total Upload/);
});

test("deployed as it ships, the Worker names the setting that it lacks", async (context) => {
  const edge = await startEdge({ origins: [], secrets: newSecrets() });
  context.after(() => edge.stop());
  const reply = await edge.client.call("GET", "/v1/counts/posts/a");
  assert.equal(reply.status, 500);
  assert.match(reply.detail, /ORIGIN_URLS/);
});
