// The dashboard, on two origins and a Redis Cluster.

import assert from "node:assert/strict";
import { after, test, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import type { BrowserContextOptions, Page } from "playwright-core";
import {
  eventually,
  eventuallyEqual,
  freePort,
  fresh,
  HOST,
  newSecrets,
  serversForFile,
  type Site,
  startSite,
  untilFollowed,
  whileFrozen,
} from "../../tools/stack/index.ts";
import { Endpoint } from "../changes/endpoint.ts";
import { numbered, siteForTest, VOTES } from "../origin/rig.ts";
import { GOODS, watched } from "../watch/rig.ts";
import { browserForFile, pageForTest, untilText } from "./rig.ts";

const [secrets, readOnly, forVotes] = [newSecrets(), `${newSecrets().admin}+/=`, newSecrets().admin];
const adminTokens = [secrets.admin, { token: readOnly, scopes: ["read"] }, { token: forVotes, namespaces: ["votes"] }];
const config = { auth: { admin_tokens: adminTokens }, namespaces: { goods: undefined, votes: VOTES } };
const servers = await serversForFile("cluster");
const site = await startSite(servers, { origins: 2, secrets, config });
after(() => site.stop());
const [{ client }, browser] = [site, await browserForFile()];
const MARKUP = "<img src=x> & <b>bold</b>?#/";

async function dashboard(
  context: TestContext,
  token = secrets.admin,
  options?: BrowserContextOptions,
  of = site,
): Promise<Page> {
  const page = await pageForTest(context, browser, options);
  await page.goto(`${of.client.adminUrl}/#token=${token}`);
  await page.locator("main").waitFor();
  return page;
}

/** The last origin gets about 320 likes a second on one post, while `work` runs. */
async function withLikes(of: Site, post: string, work: () => Promise<unknown>): Promise<void> {
  const send = () => of.origins[of.origins.length - 1].client.likeAll(post, numbered(fresh(), 32)).catch(() => {});
  const timer = setInterval(send, 100);
  await work().finally(() => clearInterval(timer));
}

async function lookUp(page: Page, ns: string, id: string): Promise<void> {
  await page.getByRole("link", { name: "Subjects" }).click();
  await page.locator("#subject-ns").selectOption(ns);
  await page.locator("#subject-id").fill(id);
  await page.keyboard.press("Enter");
}

/** Agrees by keyboard, and waits for the job. The focus starts on Cancel. */
async function agree(page: Page, question: RegExp): Promise<void> {
  await untilText(page, "dialog[open]", question);
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await untilText(page, "#jobs li:first-child", /starting|running/);
  await untilText(page, "#jobs li:first-child", /done/);
}

test("it asks for a token, and shows nothing of an earlier one before the next is checked", async (context) => {
  const page = await pageForTest(context, browser);
  const reply = await page.goto(client.adminUrl);
  assert.match(reply?.headers()["content-security-policy"] ?? "", /^default-src 'none'; script-src 'self';/);
  const enter = async (token: string) => {
    await page.getByLabel("Admin token").fill(token);
    await page.keyboard.press("Enter");
  };
  await enter("wrong");
  await untilText(page, "#refusal", /not a configured admin token/);
  await enter(readOnly);
  await untilText(page, "#servers", /7 of 7/);
  await page.reload();
  await untilText(page, "#verdict", /Live/);

  await page.getByRole("button", { name: "Sign out" }).click();
  await page.route("**/dashboard/api/**", () => {});
  await Promise.all([page.waitForRequest("**/api/overview"), enter("another")]);
  assert.equal(await page.locator("main").isVisible(), false);
  assert.doesNotMatch((await page.locator("body").textContent()) ?? "", /127\.0\.0\.1|read-only\s+Sign/);
});

test("a post with many likes and no reads is named, at the rate of another origin", async (context) => {
  const withoutRedis = await siteForTest(context, servers, { origins: 2, redis: false, secrets, config });
  const check = async (of: Site) => {
    const page = await dashboard(context, readOnly, {}, of);
    await withLikes(of, MARKUP, async () => {
      await page.locator("#most-liked li", { hasText: `posts / ${MARKUP}` }).waitFor();
      await untilText(page, "#likes", /\b[23]\d\d a second[^]*Rates are of all 2 origins/);
    });
  };
  await Promise.all([site, withoutRedis].map(check));
});

test("a token sees only its namespaces, and gets only the controls that it may use", async (context) => {
  const [reader, limited] = [await dashboard(context, readOnly), await dashboard(context, forVotes)];
  await lookUp(reader, "posts", "a");
  await untilText(reader, "#subject", /0 likes/);
  assert.deepEqual(
    await reader
      .locator("main")
      .getByRole("button", { name: /Pin|Merge|Remove|Roll/ })
      .all(),
    [],
  );
  assert.deepEqual(await limited.locator("#top-ns option").allTextContents(), ["votes"]);
  assert.equal(await limited.getByRole("link", { name: "Users" }).count(), 0);
  for (const [path, token, status] of [
    ["top/posts", forVotes, 403],
    ["subjects/posts?id=a", forVotes, 403],
    ...["overview", "jobs", "top/posts", "subjects/posts?id=a"].map((each) => [each, "wrong", 401] as const),
  ] as const) {
    const reply = await fetch(`${client.adminUrl}/dashboard/api/${path}`, {
      headers: { authorization: `Bearer ${token}` },
    });
    assert.equal(reply.status, status, path);
  }
});

test("on a phone, an operator goes from the top list to a subject, pins it, and merges it after a question", async (context) => {
  const page = await dashboard(context, secrets.admin, { viewport: { width: 360, height: 740 }, hasTouch: true });
  const id = MARKUP + "x".repeat(100);
  await client.likeAll(id, numbered("fan", 3), true, "votes");
  (await client.react("disliked", "ann", { reaction: "down" }, "votes")).ok();
  await page.getByRole("link", { name: "Subjects" }).tap();
  await page.locator("#top-ns").selectOption("votes");
  await page.locator("#top-by").selectOption("score");
  await untilText(page, "#top .rows", /x\s+3\s+votes \/ disliked\s+-2/);
  await page.locator("#top").getByRole("button", { name: id }).tap();
  await untilText(page, "#subject", /3 likes[^]*up\s+3[^]*Score\s+3[^]*fan\d/);

  await page.getByRole("button", { name: "Invalidate" }).tap();
  await untilText(page, "#subject .outcome", /item is dropped/);
  await page.getByRole("button", { name: "Pin", exact: true }).tap();
  await page.getByRole("button", { name: "Unpin" }).waitFor();
  for (const view of ["Users", "Overview", "Subjects"]) {
    await page.getByRole("link", { name: view }).tap();
    if (view === "Overview") await page.locator("#hot li", { hasText: id }).getByText("replicas, pinned").waitFor();
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360, view);
  }

  await page.getByLabel("Merge into").fill(id);
  await page.keyboard.press("Enter");
  await untilText(page, "#subject .outcome", /That failed: a subject cannot be merged into itself/);
  await page.getByLabel("Merge into").fill("renamed");
  await page.keyboard.press("Enter");
  await agree(page, /into renamed\?\s+This moves 3 likes/);
  await untilText(page, "#subject", /votes \/ renamed\s+3 likes[^]*Merged from/);
});

test("by keyboard, an operator bans a user and rolls a wave back, and a cancelled removal changes nothing", async (context) => {
  const page = await dashboard(context, secrets.admin, { timezoneId: "UTC" });
  const [post, bot] = [fresh(), `${MARKUP} bot`];
  await client.likeAll(post, [bot, "ann", "bob"]);
  await client.drain();
  await lookUp(page, "posts", post);
  await page.getByRole("button", { name: "Remove…" }).press("Enter");
  await untilText(page, "dialog[open]", /This removes 3 likes/);
  await page.keyboard.press("Enter");
  await page.locator("#subject").getByRole("button", { name: bot }).press("Enter");
  await untilText(page, "#user", RegExp(`posts / ${post}`));
  assert.equal(await client.backlog(), 0);

  await page.getByRole("button", { name: "Ban…" }).press("Enter");
  await agree(page, /removes 1 like for good/);
  await untilText(page, "#user", /Banned\s+They like nothing/);
  await page.getByRole("button", { name: "Lift the ban" }).press("Enter");
  await untilText(page, "#user .outcome", /lifted/);

  await page.goBack();
  await page.locator("#rollback-ns").selectOption("posts");
  await page.getByLabel("Only this id").fill(post);
  for (const [name, minutes] of Object.entries({ from: -5, to: 5 })) {
    await page.locator(`#rollback-${name}`).fill(new Date(Date.now() + minutes * 60_000).toISOString().slice(0, 16));
  }
  await page.getByRole("button", { name: "Roll back…" }).press("Enter");
  await agree(page, /This removes 2 likes for good: those of the 10 minutes/);
  await eventuallyEqual(() => client.count(post), 0);
});

test("it reconciles, explains its terms, and says what is unknown while MySQL is away", async (context) => {
  const page = await dashboard(context);
  await untilText(page, "#servers", /its breaker opens[^]*A replica follows/);
  await untilText(page, "#backlog", /^Backlog\s+0 waiting[^]*Accepted work that is not finished/);
  await page.getByRole("button", { name: "Reconcile now" }).click();
  await untilText(page, "#reconciliation", /0 repaired[^]*Subjects checked[^]*and repaired 0/);
  await whileFrozen([servers.mysql], async () => {
    await untilText(page, "#verdict", /Degraded\s+MySQL is down\. .* Accepted likes are safe in Redis/);
    await untilText(page, "#backlog .headline", /^– unknown while MySQL is down/);
    await untilText(page, "#reconciliation", /Unknown until MySQL answers/);
  });
  await untilText(page, "#verdict", /Live/);
});

test("an origin that freezes is marked within 3 s", async (context) => {
  const page = await dashboard(context);
  // Just after a reply is the worst moment.
  await page.waitForResponse("**/api/overview");
  await whileFrozen([site.origins[0]], async () => {
    await sleep(3_000);
    assert.match(await page.locator("#verdict").innerText(), /^Not answering/);
  });
  await untilText(page, "#verdict", /Live/);
});

test("a watched source shows its lag, its last flush and the audit, and is named while it is not followed", async (context) => {
  const [name, user] = [fresh(), fresh()];
  const tables = `${GOODS}; CREATE USER ${user}; GRANT SELECT ON goods TO ${user}`;
  await servers.mysql.sql(`CREATE DATABASE ${name}; USE ${name}; ${tables}`);
  const goods = watched("goods", { url: `${servers.mysql.url.replace("root", user)}/${name}`, audit: true });
  const own = await siteForTest(context, servers, { name, secrets, config: { namespaces: { goods } } });
  const page = await dashboard(context, secrets.admin, {}, own);
  await untilText(page, "#verdict p", /^Changes to goods are not being followed/);
  await untilText(page, "#freshness .rows", /goods.*denied.*Not followed/s);

  await servers.mysql.sql(`GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO ${user}`);
  await untilFollowed(own);
  await own.client.drain();
  (await own.client.item("a", "goods")).ok();
  await untilText(page, "#freshness .rows", /Last flushed at .* not been followed before.*behind/s);
  await untilText(page, "#freshness .headline", /^0 found stale, of [1-9]/);
});

test("regions and webhooks show their lag and their last error", async (context) => {
  const endpoint = await Endpoint.start(context);
  endpoint.answer = (reply) => reply.writeHead(500).end();
  const nowhere = `http://${HOST}:${await freePort()}`;
  const changes = {
    region: "us",
    webhooks: [{ url: endpoint.url, secret: endpoint.secret }],
    follow: [{ url: nowhere, token: secrets.service }],
  };
  const own = await siteForTest(context, servers, { database: "sqlite", redis: false, secrets, config: { changes } });
  await own.client.likeAll("a", ["ann"]);
  const page = await dashboard(context, secrets.admin, {}, own);
  await untilText(page, "#followers .rows", /Webhook http.*s behind\s*Failing: .*500.*Region http.*Unknown.*refused/s);
  await untilText(page, "#verdict p", /^Changes are not coming from the region http/);
});

test("a Redis node that is killed stays listed as down, and the likes that an outage refuses come first", async (context) => {
  const page = await dashboard(context);
  const [primary] = await servers.redis.primaries();
  await primary.kill();
  await untilText(page, "#verdict", /Degraded\s+A Redis primary is down/);
  await untilText(
    page,
    "#servers",
    RegExp(`6 of 7 up\\s+Redis replica\\S*:${primary.port}\\s+Down\\s+Redis primary\\S*\\s+No replica`),
  );

  // The lanes with no replica need MySQL.
  await withLikes(site, fresh(), async () => {
    await eventually(async () => (await client.status()).lanes_down === 0);
    await whileFrozen([servers.mysql], async () => {
      await untilText(
        page,
        "#verdict",
        /Failing\s+MySQL is down and a Redis replica is down\. [2-4]\d(\.\d)?% of likes get 503.* keep its data/,
      );
      await untilText(page, "#errors .headline", /^[2-4]\d(\.\d)?% of likes/);
      assert.match(await page.title(), /^Failing/);
    });
  });
});
