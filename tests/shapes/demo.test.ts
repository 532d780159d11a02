// `seawall demo`, as a newcomer meets it.

import assert from "node:assert/strict";
import { existsSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import posts from "../../origin/assets/demo/posts.json" with { type: "json" };
import type { Command } from "../../tools/stack/child.ts";
import {
  attempt,
  buildOrigin,
  call,
  eventually,
  eventuallyEqual,
  freePort,
  Process,
  run,
  scratchPlace,
} from "../../tools/stack/index.ts";
import { faces } from "../browser/blog.ts";
import { browserForFile, pageForTest } from "../browser/rig.ts";

const WELCOME = /Demo +(\S+)\/demo\s+Dashboard +(\S+)[^]*curl -X PUT -H 'Authorization: Bearer (\S+)' (\S+)[^]*viral/;
const binary = await buildOrigin();
const [viral] = posts;

async function startDemo(context: TestContext, cwd: string, command: Command = [binary, "demo", "--port", "0"]) {
  // Low enough for a busy machine to reach.
  const env = { SEAWALL__HOT__THRESHOLD: "100" };
  const { folder } = scratchPlace();
  const demo: Process = new Process({
    name: "demo",
    folder,
    cwd,
    env,
    command,
    ready: async () => WELCOME.test(demo.log()),
  });
  context.after(() => demo.stop());
  await demo.start();
  const [, url, dashboard, token, likeUrl] = WELCOME.exec(demo.log()) ?? [];
  const count = async (id: string) =>
    (await call("GET", `${url}/v1/counts/posts/${id}`)).json<{ count: number }>().count;
  return { demo, url, dashboard, token, likeUrl, count };
}

async function refusal(cwd: string, ...args: string[]): Promise<string> {
  const { status, stdout, stderr } = await attempt(["timeout", "20", binary, "demo", ...args], { cwd });
  assert.ok(status === 1 || status === 2, stdout + stderr);
  return stderr;
}

test("the demo needs nothing, hides its folder from git, and returns with its likes and secrets", async (context) => {
  const { folder } = scratchPlace();
  await run(["git", "init", "--quiet"], { cwd: folder });
  const first = await startDemo(context, folder);
  assert.match(first.demo.log(), /^Seawall is ready/);
  assert.match(first.url, /^http:\/\/127\.0\.0\.1:\d+$/);
  const { token } = first;
  assert.deepEqual((await call("PUT", first.likeUrl, { token })).json(), { liked: true, changed: true, count: 1 });
  assert.equal(await first.count(viral.id), viral.likes);
  assert.equal(await run(["git", "status", "--porcelain"], { cwd: folder }), "");
  assert.equal(statSync(join(folder, ".seawall-demo")).mode & 0o777, 0o700);
  const removal = `${new URL(first.dashboard).origin}/admin/users/sample-0`;
  (await call("DELETE", removal, { token: first.dashboard.split("=")[1] })).ok();
  await first.demo.kill();

  const port = await freePort();
  const second = await startDemo(context, folder, [binary, "demo", "--port", `${port}`]);
  assert.equal(new URL(second.url).port, `${port}`);
  assert.equal(new URL(second.dashboard).hash, new URL(first.dashboard).hash);
  assert.deepEqual((await call("PUT", second.likeUrl, { token })).json(), { liked: true, changed: false, count: 1 });
  assert.equal(await second.count(viral.id), viral.likes - 1, "seeded twice");
  await second.demo.stop();
  assert.equal(second.demo.exitCode, 0);

  const other = await startDemo(context, scratchPlace().folder);
  assert.equal((await call("PUT", other.likeUrl, { token })).status, 401);
});

test("the demo names what stands in its way", async (context) => {
  const { folder } = scratchPlace();
  assert.match(await refusal(folder, "surge"), /no demo is running in \.seawall-demo/);
  const { demo, url } = await startDemo(context, folder);
  const { port } = new URL(url);
  assert.match(await refusal(folder, "--port", "0"), /another `seawall demo` is using \.seawall-demo/);
  assert.match(await refusal(folder, "--dir", "other", "--port", port), RegExp(`port ${port} is in use`));
  writeFileSync(join(folder, "file"), "");
  assert.match(
    await refusal(folder, "--dir", "file/demo", "--port", "0"),
    /cannot use file\/demo as the demo's folder/,
  );
  assert.match(await refusal(folder, "surge", "--seconds", "301"), /--seconds/);
  assert.match(await refusal(folder, "surge", "--rate", "10001"), /--rate/);
  assert.match(
    await run([binary, "demo", "surge", "--seconds", "1", "--rate", "10"], { cwd: folder }),
    /never reached/,
  );
  await demo.stop();
  assert.match(await refusal(folder, "surge"), /no demo is running/);
});

test("a surge leaves a real site alone", async () => {
  const { folder } = scratchPlace();
  await run([binary, "init", "--embedded"], { cwd: folder });
  assert.match(await refusal(folder, "surge", "--origin", "seawall.toml"), /server\.demo is off/);
  assert.ok(!existsSync(join(folder, "seawall.db")));
});

test("on a terminal, Enter makes the post go viral", async (context) => {
  const { folder } = scratchPlace();
  const typist = "until [ -e press ]; do sleep 0.05; done; echo; sleep 120";
  const onTerminal = `(${typist}) | script --quiet --command 'exec "$SEAWALL" demo --port 0' /dev/null`;
  const { demo, count } = await startDemo(context, folder, ["env", `SEAWALL=${binary}`, "sh", "-c", onTerminal]);
  assert.match(demo.log(), /press Enter/);
  assert.equal(await count(viral.id), viral.likes);
  writeFileSync(join(folder, "press"), "");
  await eventually(async () => (await count(viral.id)) > viral.likes);
  assert.match(demo.log(), /goes viral for 45 s/);
});

test("the feed and the dashboard show a surge, and speak of SQLite and never of Redis", async (context) => {
  const { folder } = scratchPlace();
  const { url, dashboard, count } = await startDemo(context, folder);
  const browser = await browserForFile();
  const [feed, panel] = [await pageForTest(context, browser), await pageForTest(context, browser)];
  await feed.goto(`${url}/demo`);
  await eventuallyEqual(
    () => faces(feed.locator("#feed")),
    posts.map((post) => `${post.likes}`),
  );
  assert.match(await feed.locator("main").innerText(), /Read from SQLite/);
  await feed.getByRole("button", { name: posts[1].title }).click();
  await eventuallyEqual(() => count(posts[1].id), posts[1].likes + 1);

  await panel.goto(dashboard);
  const untilText = (selector: string, pattern: RegExp) =>
    eventually(async () => assert.match(await panel.locator(selector).innerText(), pattern));
  await untilText("#servers", /1 of 1[^]*SQLite.*\s+Up/);
  const [output] = await Promise.all([
    run([binary, "demo", "surge", "--seconds", "5", "--rate", "600"], { cwd: folder }),
    untilText("#hot", RegExp(`posts / ${viral.id}\\s+[1-9][\\d,]*/s\\s+Kept fresh in memory`)),
    untilText("#reads .legend", /Origin memory\s+[1-9][\d.]*%\s+SQLite/),
    ...["#likes", "#batches", "#database"].map((card) => untilText(`${card} .headline`, /^[1-9]/)),
  ]);
  const [, likes] = /(\d+) likes +0 failures +promoted\n\nThe surge is over/.exec(output) ?? assert.fail(output);
  assert.equal(await count(viral.id), viral.likes + Number(likes));
  assert.equal(await panel.locator(":is(.warn, .bad):visible").count(), 0);
  for (const page of [feed, panel]) assert.doesNotMatch(await page.locator("main").innerText(), /Redis|MySQL|replica/);
});
