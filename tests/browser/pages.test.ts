import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import type { Page } from "playwright-core";
import {
  attempt,
  eventually,
  eventuallyEqual,
  newSecrets,
  run,
  scratchPlace,
  startStack,
  whileFrozen,
} from "../../tools/stack/index.ts";
import { describe } from "../../tools/x/commands/dev.ts";
import posts from "../../origin/assets/demo/posts.json" with { type: "json" };
import { seedDemo, VIRAL_POST } from "../../tools/x/seed-demo.ts";
import { writeJson } from "../../tools/x/dev-folder.ts";
import { untilFaces } from "./blog.ts";
import { browserForFile, pageForTest } from "./rig.ts";

const [secrets, readOnly] = [newSecrets(), `${newSecrets().admin}+/=`];
const stack = await startStack({
  redis: "single",
  secrets,
  config: {
    server: { demo: true },
    // Low enough for a busy machine to reach.
    hot: { threshold: 100 },
    auth: { admin_tokens: [secrets.admin, { token: readOnly, scopes: ["read"] }] },
  },
  edge: { vars: { DEMO: "true" } },
});
after(() => stack.stop());
const origin = stack.site.client;
await seedDemo(origin);
const browser = await browserForFile();

function untilText(page: Page, selector: string, pattern: RegExp) {
  return eventually(async () => assert.match(await page.locator(selector).innerText(), pattern));
}

test("the edge opens onto the demo feed, whose likes are real and are seeded once", async (context) => {
  const page = await pageForTest(context, browser);
  await page.goto(stack.edge.url);
  await untilFaces(page, ...posts.map((post) => `${post.likes}`));
  assert.deepEqual(
    await page.locator("h2").allTextContents(),
    posts.map((post) => post.title),
  );
  const { id, title, likes } = posts[1];
  await page.getByRole("button", { name: title }).click();
  await eventuallyEqual(() => origin.count(id), likes + 1);

  await origin.likeAll(id, ["sample-0"], false);
  await seedDemo(origin);
  assert.equal(await origin.liked(id, "sample-0"), false);
});

test("the dashboard asks for a token, names a refusal, and forgets the token on signing out", async (context) => {
  const page = await pageForTest(context, browser);
  const reply = await page.goto(origin.adminUrl);
  assert.match(reply?.headers()["content-security-policy"] ?? "", /^default-src 'none'; script-src 'self';/);
  const enter = async (token: string) => {
    await page.getByLabel("Admin token").fill(token);
    await page.keyboard.press("Enter");
  };
  await enter("wrong");
  await untilText(page, "#refusal", /not a configured admin token/);
  await enter(readOnly);
  await untilText(page, "#connection", /Live/);
  await page.reload();
  await untilText(page, "#connection", /Live/);
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.reload();
  await page.getByLabel("Admin token").waitFor();
});

test("./x surge promotes the demo post, and the dashboard shows it", async (context) => {
  const page = await pageForTest(context, browser);
  await page.goto(`${origin.adminUrl}/#token=${readOnly}`);
  await untilText(page, "#hot", /No key is hot/);
  assert.equal(page.url(), `${origin.adminUrl}/`);

  const { folder } = scratchPlace();
  assert.match((await attempt(["./x", "surge", "--dir", folder])).stderr, /^x: no stack is running/);
  writeJson(join(folder, "stack.json"), describe(stack));
  const [output] = await Promise.all([
    run(["./x", "surge", "--dir", folder, "--seconds", "6", "--rate", "600"]),
    untilText(page, "#hot", RegExp(`posts / ${VIRAL_POST}\\s+[1-9][\\d,]*/s\\s+\\d`)),
    untilText(page, "#reads .legend", /Edge\s+[1-9][\d.]*%\s+Origin memory\s+[1-9]/),
    ...["#likes", "#batches", "#redis"].map((card) => untilText(page, `${card} .headline`, /^[1-9]/)),
  ]);
  assert.match((await page.locator("#likes .line").last().getAttribute("d")) ?? "", /^M[\d.]+,[\d.]+ /);
  const [, reads, likes] =
    /(\d+) reads +(\d+) likes +0 failures +promoted.*\n\nThe surge is over/.exec(output) ?? assert.fail(output);
  assert.ok(Number(reads) > 600, "the crowd stopped once it had used its allowance of calls in flight");
  await eventuallyEqual(() => origin.count(VIRAL_POST), posts[0].likes + Number(likes));
});

test("the dashboard shows ids as text, the last reconciliation, and outages", async (context) => {
  const page = await pageForTest(context, browser);
  const id = "<img src=x> & <b>bold</b>";
  (await origin.admin("PUT", `/admin/hot/posts/${encodeURIComponent(id)}?rate=1400000`)).ok();
  await origin.drain();
  const { checked } = await eventually(async () =>
    (await origin.admin("POST", "/admin/reconcile")).json<{ checked: number }>(),
  );
  await page.goto(`${origin.adminUrl}/#token=${readOnly}`);
  await page.locator("#hot li", { hasText: id }).getByText("of 30 replicas, pinned").waitFor();
  await untilText(page, "#reconciliation", RegExp(`0 repaired[^]*Subjects checked\\s+${checked}`));
  await untilText(page, "#backlog .headline", /^0 waiting/);

  await whileFrozen([stack.mysql], async () => {
    await untilText(page, "#breakers", /MySQL\S*\s+Down/);
    await untilText(page, "#backlog .headline", /^– hidden by an outage/);
  });
  await stack.site.origins[0].kill();
  await untilText(page, "#connection", /No answer/);
});
