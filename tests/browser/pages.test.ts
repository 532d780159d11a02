import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import type { Route } from "playwright-core";
import { attempt, eventuallyEqual, newSecrets, run, scratchPlace, startStack } from "../../tools/stack/index.ts";
import { describe } from "../../tools/x/commands/dev.ts";
import posts from "../../origin/assets/demo/posts.json" with { type: "json" };
import { DEMO_NAMESPACES, seedDemo, VIRAL_POST } from "../../tools/x/seed-demo.ts";
import { writeJson } from "../../tools/x/dev-folder.ts";
import { faces } from "./blog.ts";
import { browserForFile, pageForTest, untilText } from "./rig.ts";

const [secrets, readOnly] = [newSecrets(), `${newSecrets().admin}+/=`];
const stack = await startStack({
  redis: "single",
  secrets,
  config: {
    server: { demo: true },
    namespaces: DEMO_NAMESPACES,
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

test("the edge opens onto the demo feed, whose likes are real and are seeded once", async (context) => {
  const page = await pageForTest(context, browser);
  await page.goto(stack.edge.url);
  await eventuallyEqual(
    () => faces(page.locator("#feed")),
    posts.map((post) => `${post.likes}`),
  );
  await eventuallyEqual(
    () => page.locator("h2").allTextContents(),
    posts.map((post) => post.title),
  );
  const { id, title, likes } = posts[1];
  await page.getByRole("button", { name: title }).click();
  await eventuallyEqual(() => origin.count(id), likes + 1);

  await origin.likeAll(id, ["sample-0"], false);
  await seedDemo(origin);
  assert.equal(await origin.liked(id, "sample-0"), false);
});

test("the demo shows votes, reactions, claps and what is trending", async (context) => {
  const page = await pageForTest(context, browser);
  await page.goto(`${stack.edge.url}/demo/`);
  await untilText(page, "#trending li:first-child", RegExp(`${posts[0].title}\\s+${posts[0].likes}`));
  for (const name of ["Downvote", "Wow", "Clap", "Clap"]) await page.getByRole("button", { name, exact: true }).click();
  const scores = () =>
    Promise.all(["votes", "emoji", "claps"].map(async (kind) => (await origin.tally("demo", `demo-${kind}`)).score));
  await eventuallyEqual(scores, [-1, 1, 2]);
});

test("in the demo, a post that fails holds no other up, and no failure moves the page or is shown raw", async (context) => {
  const page = await pageForTest(context, browser);
  const refuse = (route: Route) => route.fulfill({ status: 503, json: { detail: "raw cause" } });
  await page.route(/items\/posts\/(demo-feed|fast-clicks)|\/likes\//, refuse);
  await page.goto(`${stack.edge.url}/demo`);
  const before = await page.locator("#kinds").boundingBox();
  await untilText(page, "#notice", /cannot be read right now/);
  await page.route("**/demo-feed", (route) => route.continue());
  await page.getByText("This post cannot be read right now").waitFor();
  await page.getByRole("button", { name: posts[0].title }).click();
  await page.getByText("That was not saved.").waitFor();
  await page.evaluate("scrollTo(0, 0)");
  assert.deepEqual(await page.locator("#kinds").boundingBox(), before);
  assert.doesNotMatch(await page.locator("body").innerText(), /raw cause/);
  await page.unrouteAll();
  await page.getByRole("heading", { name: posts[1].title }).waitFor();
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
