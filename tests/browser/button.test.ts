import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { gzipSync } from "node:zlib";
import { eventually, eventuallyEqual, fresh, ROOT, startStack } from "../../tools/stack/index.ts";
import { blogForFile, faces, holdLikes, likeButton, listen, untilFaces } from "./blog.ts";
import { browserForFile, pageForTest } from "./rig.ts";

const namespaces = { numbers: { id_pattern: "[0-9]+" } };
const stack = await startStack({ redis: "single", config: { namespaces } });
after(() => stack.stop());
const [origin, edge] = [stack.site.client, stack.edge.client];
const browser = await browserForFile();
const show = await blogForFile(edge.url);

const signedIn = (user: string) => `<meta name="seawall-token" content="${edge.token(user)}">`;
const OFTEN = { script: 'async data-refresh="2"' };

async function postLikedBy(...users: string[]) {
  const id = fresh();
  await origin.likeAll(id, users);
  // A page that read an older count would keep it until its next refresh.
  await eventuallyEqual(() => origin.count(id), users.length);
  return id;
}

test("both tiers serve the script as written, in under 5 KB gzipped", async () => {
  const source = readFileSync(join(ROOT, "shared/assets/button.js"), "utf8");
  assert.ok(gzipSync(source).length < 5_000);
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

test("a visitor gets one token at the first click, and is known after a reload", async (context) => {
  const page = await pageForTest(context, browser);
  const ids = [await postLikedBy("a", "b"), fresh()];
  const calls = await show(page, [...ids, ids[0]].map((id) => likeButton(id)).join(""));
  await untilFaces(page, "2", "0", "2");
  assert.deepEqual(calls, [{ route: "GET /v1/counts/posts", ids }]);
  assert.equal(await page.evaluate(() => localStorage.length), 0);

  const changes = await listen(page, "seawall-change");
  await page
    .getByRole("button")
    .evaluateAll((buttons: HTMLElement[]) => buttons.slice(0, 2).map((each) => each.click()));
  await eventually(() => changes.length === 2);
  await page.reload();
  await untilFaces(page, "♥3", "♥1", "♥3");
});

test("a visitor's token that is no longer accepted is replaced", async (context) => {
  const page = await pageForTest(context, browser);
  const id = fresh();
  await show(page, likeButton(id));
  await page.evaluate((key) => localStorage.setItem(key, '"a.b.c"'), `seawall visitor ${edge.url}/v1/`);
  await page.getByRole("button").click();
  await eventuallyEqual(() => origin.count(id), 1);
});

test("it works by keyboard, and tells a screen reader its name, state and count", async (context) => {
  const page = await pageForTest(context, browser);
  const id = await postLikedBy("a");
  await show(page, signedIn("me") + likeButton(id, 'label="Applaud"'), { script: 'type="module"' });
  await untilFaces(page, "1");
  const changes = await listen(page, "seawall-change");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Space");
  await eventuallyEqual(() => changes, [{ ns: "posts", subject: id, liked: true, count: 2 }]);
  assert.equal(await edge.liked(id, "me"), true);

  const { nodes } = await (await page.context().newCDPSession(page)).send("Accessibility.getFullAXTree");
  const button = nodes.find((node) => node.role?.value === "button");
  const pressed = button?.properties?.find((property) => property.name === "pressed");
  assert.deepEqual([button?.name?.value, button?.description?.value, pressed?.value.value], ["Applaud", "2", "true"]);
  await page.keyboard.press("Enter");
  await untilFaces(page, "1");
});

test("clicks show at once, go one at a time, and end as last chosen", async (context) => {
  const page = await pageForTest(context, browser);
  const id = await postLikedBy("a");
  const calls = await show(page, signedIn("me") + likeButton(id));
  await untilFaces(page, "1");
  const writes = () => calls.map(({ route }) => route.split(" ")[0]).filter((method) => method !== "GET");
  const [changes, release] = [await listen(page, "seawall-change"), await holdLikes(page)];
  for (const face of ["♥2", "1", "♥2", "1", "♥2", "1"]) {
    await page.getByRole("button").click();
    assert.deepEqual(await faces(page), [face]);
  }
  assert.deepEqual(writes(), ["PUT"]);
  release();
  await eventuallyEqual(() => changes, [{ ns: "posts", subject: id, liked: false, count: 1 }]);
  assert.deepEqual(writes(), ["PUT", "DELETE"]);
  assert.equal(await edge.liked(id, "me"), false);
});

test("a refused click is rolled back and announced", async (context) => {
  const page = await pageForTest(context, browser);
  await show(page, '<seawall-like ns="goods" subject="a" error-label="Sign in first"></seawall-like>');
  await untilFaces(page, "0");
  const [errors, release] = [await listen(page, "seawall-error"), await holdLikes(page)];
  await page.getByRole("button").click();
  assert.deepEqual(await faces(page), ["♥1"]);
  release();
  await eventually(() => errors.length === 1);
  assert.partialDeepStrictEqual(errors[0], { ns: "goods", subject: "a", liked: false, count: 0, status: 403 });
  assert.deepEqual(await faces(page), ["0"]);
  assert.equal(await page.getByRole("status").textContent(), "Sign in first");
});

test("a like whose reply was lost comes back by itself", async (context) => {
  const page = await pageForTest(context, browser);
  await show(page, signedIn("me") + likeButton(await postLikedBy("a")), OFTEN);
  await untilFaces(page, "1");
  const errors = await listen(page, "seawall-error");
  await page.route("**/v1/likes/**", (route) => route.fetch().then(() => route.abort()));
  await page.getByRole("button").click();
  await eventually(() => errors.length === 1);
  assert.partialDeepStrictEqual(errors[0], { liked: false, count: 1, status: 0 });
  await untilFaces(page, "♥2");
});

test("a count from before the viewer's like never replaces it, even after a reload", async (context) => {
  const page = await pageForTest(context, browser);
  const id = await postLikedBy("a");
  const calls = await show(page, signedIn("me") + likeButton(id), OFTEN);
  await untilFaces(page, "1");
  const cachedAt = Date.now();
  await page.route("**/v1/counts/**", (route) => {
    const age = `${Math.ceil((Date.now() - cachedAt) / 1_000)}`;
    const headers = { age, "access-control-allow-origin": "*", "access-control-expose-headers": "age" };
    return route.fulfill({ headers, json: { counts: { [id]: 1 } } });
  });
  const changes = await listen(page, "seawall-change");
  await page.getByRole("button").click();
  await eventually(() => changes.length === 1);
  calls.length = 0;
  await page.reload();
  // By the fourth read, only its Age can tell that the count is too old.
  await eventually(() => calls.filter(({ route }) => route.includes("counts")).length >= 4);
  assert.deepEqual(await faces(page), ["♥2"]);

  await origin.likeAll(id, ["b"]);
  await page.unrouteAll({ behavior: "wait" });
  await untilFaces(page, "♥3");
});

test("a click before the viewer's like is known does not count it twice", async (context) => {
  const page = await pageForTest(context, browser);
  await page.route("**/v1/me/liked/**", (route) => route.abort());
  await show(page, signedIn("me") + likeButton(await postLikedBy("a", "me")));
  await untilFaces(page, "2");
  const [changes, release] = [await listen(page, "seawall-change"), await holdLikes(page)];
  await page.getByRole("button").click();
  assert.deepEqual(await faces(page), ["♥2"]);
  release();
  await eventually(() => changes.length === 1);
  assert.deepEqual(await faces(page), ["♥2"]);
});

test("30 buttons cost two reads, and only the visible ones refresh", async (context) => {
  const page = await pageForTest(context, browser);
  const ids = [await postLikedBy("me"), ...Array.from({ length: 29 }, fresh)];
  const body = ids.map((id) => `<p style="height: 200vh">${likeButton(id)}</p>`).join("");
  const calls = await show(page, signedIn("me") + body, OFTEN);
  await untilFaces(page, "♥1", ...Array(29).fill("0"));
  await eventually(() => calls.length >= 3);
  assert.deepEqual(calls.slice(0, 3), [
    { route: "GET /v1/counts/posts", ids },
    { route: "GET /v1/me/liked/posts", ids },
    { route: "GET /v1/counts/posts", ids: [ids[0]] },
  ]);
  await page.getByRole("button").last().scrollIntoViewIfNeeded();
  await eventuallyEqual(() => calls.at(-1)?.ids, [ids[29]]);
});

test("a long page is read in parts, and a bad id blanks only its own button", async (context) => {
  const page = await pageForTest(context, browser);
  const ids = [...Array(120).keys(), "bad"];
  await show(page, ids.map((id) => `<seawall-like ns="numbers" subject="${id}"></seawall-like>`).join(""));
  await untilFaces(page, ...Array(120).fill("0"), "");
});

test("it follows a change of its token or subject", async (context) => {
  const page = await pageForTest(context, browser);
  const other = await postLikedBy("a", "b");
  await show(page, likeButton(await postLikedBy("me")));
  await untilFaces(page, "1");
  const set = (...pair: [string, string]) =>
    page.locator("seawall-like").evaluate((element, [name, value]) => element.setAttribute(name, value), pair);
  await set("token", edge.token("me"));
  await untilFaces(page, "♥1");
  await set("subject", other);
  await untilFaces(page, "2");
});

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

test("a page can set its colour", async (context) => {
  const page = await pageForTest(context, browser);
  await show(page, signedIn("me") + likeButton(await postLikedBy("me"), 'style="--seawall-color: rgb(1, 2, 3)"'));
  const fill = () => page.locator("seawall-like[liked] svg").evaluate((icon) => getComputedStyle(icon).fill);
  assert.equal(await fill(), "rgb(1, 2, 3)");
});
