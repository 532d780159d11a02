import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, eventuallyEqual, fresh, userToken } from "../../../tools/stack/index.ts";
import { faces, holdLikes, likeButton, listen, untilFaces } from "../blog.ts";
import { pageForTest } from "../rig.ts";
import { browser, edge, expiredToken, origin, postLikedBy, setToken, show, signedIn, stopClock } from "./rig.ts";

test("a visitor's token that is no longer accepted is replaced", async (context) => {
  const page = await pageForTest(context, browser);
  const id = fresh();
  await show(page, likeButton(id));
  await page.evaluate((key) => localStorage.setItem(key, '"a.b.c"'), `seawall visitor ${edge.url}/v1/`);
  await page.getByRole("button").click();
  await eventuallyEqual(() => origin.count(id), 1);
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

test("once the page's token is another user's, a click is theirs", async (context) => {
  const page = await pageForTest(context, browser);
  const id = fresh();
  // With no timer running, the click alone has to notice.
  await stopClock(page);
  await show(page, signedIn("a") + likeButton(id));
  const changes = await listen(page, "seawall-change");
  await page.getByRole("button").click();
  await eventually(() => changes.length === 1);
  await setToken(page, edge.token("b"));
  await page.getByRole("button").click();
  await eventually(() => changes.length === 2);
  assert.deepEqual([await edge.liked(id, "a"), await edge.liked(id, "b")], [true, true]);
  assert.deepEqual(await faces(page), ["♥2"]);
});

test("the heart follows the page's token as it is changed, removed and added", async (context) => {
  const page = await pageForTest(context, browser);
  await show(page, signedIn("b") + likeButton(await postLikedBy("a")));
  await untilFaces(page, "1");
  await setToken(page, edge.token("a"));
  await untilFaces(page, "♥1");
  const meta = await page.locator("meta").elementHandle();
  await meta?.evaluate((element) => element.remove());
  await untilFaces(page, "1");
  await meta?.evaluate((element) => document.head.append(element));
  await untilFaces(page, "♥1");
});

test("calls under way when the token changes end as the old user's, and are not shown as the new one's", async (context) => {
  const page = await pageForTest(context, browser);
  const id = fresh();
  const pass = await stopClock(page);
  await show(page, signedIn("a") + likeButton(id));
  await pass(1);
  await untilFaces(page, "0");
  const [changes, release] = [await listen(page, "seawall-change"), await holdLikes(page)];
  await page.getByRole("button").click();
  await setToken(page, edge.token("b"));
  await page.clock.runFor(1_000);
  assert.deepEqual(await faces(page), ["0"]);
  // Now only the click's own reply could fill the heart, and no read could empty it again.
  await page.route("**/v1/me/liked/**", (route) => route.abort());
  release();
  await eventuallyEqual(() => edge.count(id), 1);
  await pass(4);
  assert.deepEqual(await faces(page), ["1"]);
  assert.deepEqual([await edge.liked(id, "a"), await edge.liked(id, "b")], [true, false]);
  assert.deepEqual(changes, []);
});

test("a like under way when its user's token is replaced still shows", async (context) => {
  const page = await pageForTest(context, browser);
  await show(page, signedIn("me") + likeButton(fresh()), { script: 'async data-refresh="600"' });
  await untilFaces(page, "0");
  const release = await holdLikes(page);
  await page.getByRole("button").click();
  await Promise.all([
    page.waitForResponse("**/v1/me/liked/**"),
    setToken(page, userToken("me", edge.secrets.jwt, 7_200)),
  ]);
  release();
  await untilFaces(page, "♥1");
});

test("two buttons of one subject keep to their own tokens", async (context) => {
  const page = await pageForTest(context, browser);
  const id = await postLikedBy("a");
  await show(page, ["a", "b"].map((user) => likeButton(id, `token="${edge.token(user)}"`)).join(""));
  await untilFaces(page, "♥1", "1");
  await page.getByRole("button").first().click();
  await eventuallyEqual(() => edge.liked(id, "a"), false);
});

test("seawallToken replaces an expired token, once for all the calls that need it", async (context) => {
  const page = await pageForTest(context, browser);
  const ids = [await postLikedBy("me"), fresh()];
  let asked = 0;
  await page.exposeFunction("seawallToken", () => ++asked && edge.token("me"));
  await show(page, ids.map((id) => likeButton(id, `token="${expiredToken("me")}"`)).join(""));
  await untilFaces(page, "♥1", "0");
  await page.getByRole("button").last().click();
  await eventuallyEqual(() => edge.liked(ids[1], "me"), true);
  assert.equal(asked, 1);
});

test("a click is refused when seawallToken fails, hangs or has no good token, and saved when it has", async (context) => {
  const page = await pageForTest(context, browser);
  const id = fresh();
  const pass = await stopClock(page);
  await page.route("**/v1/me/liked/**", (route) => route.abort());
  await show(page, likeButton(id, `token="${expiredToken("me")}"`));
  const errors = await listen(page, "seawall-error");
  const hangs = "(window.asked = true, new Promise(() => {}))";
  for (const [done, result] of ["null", "Promise.reject(Error())", '"a.b.c"', hangs].entries()) {
    await page.evaluate(`void (window.seawallToken = () => ${result})`);
    await page.getByRole("button").click();
    if (result === hangs) await eventually(() => page.evaluate("window.asked === true")).then(() => pass(16));
    await eventually(() => errors.length > done);
    assert.partialDeepStrictEqual(errors[done], { liked: false, status: 401 });
  }
  await page.evaluate(`void (window.seawallToken = () => "${edge.token("me")}")`);
  await page.getByRole("button").click();
  await eventuallyEqual(() => edge.liked(id, "me"), true);
});

test("a click is not repeated with the token of a user who signed in after it", async (context) => {
  const page = await pageForTest(context, browser);
  const id = fresh();
  await page.route("**/v1/me/liked/**", (route) => route.abort());
  await page.exposeFunction("seawallToken", () => edge.token("b"));
  const calls = await show(page, `<meta name="seawall-token" content="${expiredToken("a")}">${likeButton(id)}`);
  const release = await holdLikes(page);
  await page.getByRole("button").click();
  await setToken(page, edge.token("b"));
  release();
  await page.waitForResponse("**/v1/likes/**");
  await origin.likeAll(id, ["c"]);
  await untilFaces(page, "1");
  assert.equal(calls.filter(({ route }) => route.startsWith("PUT")).length, 1);
});
