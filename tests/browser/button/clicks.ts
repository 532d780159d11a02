import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, eventuallyEqual, fresh } from "../../../tools/stack/index.ts";
import { faces, holdLikes, likeButton, listen, untilFaces } from "../blog.ts";
import { pageForTest } from "../rig.ts";
import { browser, edge, OFTEN, origin, postLikedBy, show, signedIn } from "./rig.ts";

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

test("in a card that is a link, it likes and the page stays", async (context) => {
  const page = await pageForTest(context, browser);
  const id = fresh();
  await show(page, `<a href="/post"><h2>Title</h2>${likeButton(id)}</a>`);
  await untilFaces(page, "0");
  const changes = await listen(page, "seawall-change");
  await page.getByRole("button").click();
  await eventuallyEqual(() => changes, [{ ns: "posts", subject: id, liked: true, count: 1 }]);
  await page.keyboard.press("Enter");
  await eventually(() => changes.length === 2);
  await page.keyboard.press("Space");
  await eventually(() => changes.length === 3);
  assert.equal(new URL(page.url()).pathname, "/");
  await page.getByText("Title").click();
  await page.waitForURL("**/post");
});

test("a click reaches the element's own listeners, and not those of a card around it", async (context) => {
  const page = await pageForTest(context, browser);
  await show(page, `<article>${likeButton(fresh())}</article>`);
  const heard = await page.locator("article, seawall-like").evaluateAll((elements) => {
    const names: string[] = [];
    for (const element of elements) element.addEventListener("click", () => names.push(element.localName));
    elements[1].shadowRoot?.querySelector("button")?.click();
    return names;
  });
  assert.deepEqual(heard, ["seawall-like"]);
});

test("a new visitor who clicks and leaves at once has liked when they come back, to any page", async (context) => {
  const page = await pageForTest(context, browser);
  const id = fresh();
  await show(page, likeButton(id));
  await page.route("**/v1/visitors", () => {}, { times: 1 });
  await Promise.all([page.waitForRequest("**/v1/visitors"), page.getByRole("button").click()]);
  await page.goto("about:blank");
  assert.equal(await origin.count(id), 0);
  await show(page, "No button here", { path: "/about" });
  await eventuallyEqual(() => origin.count(id), 1);

  await eventually(() => page.evaluate(() => !Object.values(localStorage).join().includes("wanted")));
  const calls = await show(page, likeButton(id));
  await untilFaces(page, "♥1");
  assert.deepEqual(
    calls.filter(({ route }) => route.startsWith("PUT")),
    [],
  );
});

test("a user's click that was left unsent is sent on their return, and for nobody else", async (context) => {
  const page = await pageForTest(context, browser);
  const [id, mine] = [fresh(), signedIn("me")];
  await show(page, mine + likeButton(id));
  await page.route("**/v1/likes/**", (route) => route.abort(), { times: 1 });
  await page.getByRole("button").click();
  await page.getByText("That was not saved.").waitFor();

  const calls = await show(page, signedIn("other") + likeButton(id));
  await untilFaces(page, "0");
  assert.deepEqual(
    calls.filter(({ route }) => !route.startsWith("GET")),
    [],
  );
  await show(page, mine + likeButton(id));
  await eventuallyEqual(() => edge.liked(id, "me"), true);
  await untilFaces(page, "♥1");
});

test("a visitor whose storage is blocked can like and unlike", async (context) => {
  const page = await pageForTest(context, browser);
  await page.addInitScript(() => Object.defineProperty(window, "localStorage", { get: () => JSON.parse("blocked") }));
  await show(page, likeButton(fresh()));
  const changes = await listen(page, "seawall-change");
  for (const [done, face] of ["♥1", "0"].entries()) {
    await page.getByRole("button").click();
    await eventually(() => changes.length > done);
    assert.deepEqual(await faces(page), [face]);
  }
});
