import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { eventuallyEqual, fresh } from "../../../tools/stack/index.ts";
import { hold, likeButton, untilFaces } from "../blog.ts";
import { pageForTest } from "../rig.ts";
import { browser, edge, show, signedIn, stopClock } from "./rig.ts";

const PAGE_BUTTON = '<seawall-like ns="posts"></seawall-like>';
const canonicalLink = (href: string) => `<link rel="canonical" href="${href}">`;

function pushState(page: Page, path: string): Promise<void> {
  return page.evaluate((url) => history.pushState(null, "", url), path);
}

/** Clicks, and gives the subject that the server then had a call for. */
async function clickedSubject(page: Page): Promise<string> {
  const [reply] = await Promise.all([page.waitForResponse("**/v1/likes/**"), page.getByRole("button").click()]);
  assert.equal(reply.status(), 200);
  return new URL(reply.url()).searchParams.get("id")!;
}

test("the default subject is the page's canonical path", async (context) => {
  const page = await pageForTest(context, browser);
  for (const [path, canonical, subject] of [
    ["/", "", "/"],
    ["/blog/post/?utm_source=feed#top", "", "/blog/post"],
    ["/blog/%E6%96%87%E7%AB%A0/index.html", "", "/blog/文章"],
    ["/tags/c%2B%2B/index.htm", "", "/tags/c++"],
    ["/100%", "", "/100%"],
    ["/amp/post", "https://example.com/Post/", "/Post"],
    ["/?p=7&ref=mail", "/?p=7", "/?p=7"],
  ]) {
    const link = canonical && `<link rel="canonical" href="${canonical}">`;
    const calls = await show(page, `${link}<seawall-like ns="posts"></seawall-like>`, { path });
    await untilFaces(page, "0");
    assert.deepEqual(calls[0].ids, [subject]);
  }
});

test("a button that stays in the layout likes the page that a router has gone to", async (context) => {
  const page = await pageForTest(context, browser);
  const [first, second] = [`/${fresh()}`, `/${fresh()}`];
  // With no timer running, the click alone has to notice.
  const pass = await stopClock(page);
  await show(page, signedIn("me") + PAGE_BUTTON, { path: first });
  await pushState(page, second);
  assert.equal(await clickedSubject(page), second);
  await untilFaces(page, "♥1");
  await page.goBack();
  await pass(1);
  await untilFaces(page, "0");
  await page.goForward();
  await pass(1);
  await untilFaces(page, "♥1");
});

test("a canonical link that did not change with the path is passed over", async (context) => {
  const page = await pageForTest(context, browser);
  await show(page, signedIn("me") + canonicalLink("/First") + PAGE_BUTTON, { path: "/one" });
  await untilFaces(page, "0");
  await pushState(page, "/two");
  await page.locator("seawall-like").evaluate((old) => old.replaceWith(old.cloneNode()));
  assert.equal(await clickedSubject(page), "/two");
  await pushState(page, "/one/?tab=2#top");
  assert.equal(await clickedSubject(page), "/First");
  await pushState(page, "/three");
  await page.locator("link").evaluate((link) => link.setAttribute("href", "/Third"));
  assert.equal(await clickedSubject(page), "/Third");
});

test("a canonical link that did not change with its own query is passed over", async (context) => {
  const page = await pageForTest(context, browser);
  await show(page, signedIn("me") + canonicalLink("/?p=70") + PAGE_BUTTON, { path: "/?p=70" });
  await pushState(page, "/?ref=mail&p=80");
  assert.equal(await clickedSubject(page), "/?p=80");
});

test("a canonical link that was left behind before the script loaded, or is no URL, is passed over", async (context) => {
  const page = await pageForTest(context, browser);
  const sendScript = await hold(page, "**/button.js");
  const loaded = show(page, signedIn("me") + canonicalLink("/early") + PAGE_BUTTON, { path: "/early" });
  await page.locator("seawall-like").waitFor({ state: "attached" });
  await pushState(page, "/late");
  sendScript();
  await loaded;
  assert.equal(await clickedSubject(page), "/late");
  await show(page, signedIn("me") + canonicalLink("http://") + PAGE_BUTTON, { path: "/broken" });
  assert.equal(await clickedSubject(page), "/broken");
});

test("routes in the hash are subjects when the script says so", async (context) => {
  const page = await pageForTest(context, browser);
  const options = { path: "/app/", script: 'async data-routes="hash"' };
  await show(page, signedIn("me") + canonicalLink("/app/") + PAGE_BUTTON, options);
  for (const [hash, subject] of [
    ["#/posts/1", "/app#/posts/1"],
    ["#/posts/2/?ref=mail", "/app#/posts/2"],
    ["#!/文章", "/app#!/文章"],
    ["#/", "/app"],
  ]) {
    await page.evaluate((to) => (location.hash = to), hash);
    assert.equal(await clickedSubject(page), subject);
  }
});

test("a page that comes back from the back/forward cache catches up, and still takes clicks", async (context) => {
  const page = await pageForTest(context, browser);
  const id = fresh();
  const body = signedIn("me") + likeButton(id);
  await show(page, body, { path: "/list", script: 'async data-refresh="600"' });
  await untilFaces(page, "0");
  await page.evaluate("window.kept = true");
  await show(page, body, { path: "/post" });
  await clickedSubject(page);

  // Playwright loses track of a restored page, so this speaks to the browser directly.
  const session = await page.context().newCDPSession(page);
  const run = async (expression: string) => (await session.send("Runtime.evaluate", { expression })).result.value;
  const button = 'document.querySelector("seawall-like").shadowRoot.querySelector("button")';
  await run("history.back()");
  await eventuallyEqual(() => run(`[window.kept, ${button}.ariaPressed, ${button}.textContent].join()`), "true,true,1");
  await run(`${button}.click()`);
  await eventuallyEqual(() => edge.liked(id, "me"), false);
});
