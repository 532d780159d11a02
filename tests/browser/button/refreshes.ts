import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, eventuallyEqual, fresh } from "../../../tools/stack/index.ts";
import { faces, hold, likeButton, listen, untilFaces } from "../blog.ts";
import { pageForTest } from "../rig.ts";
import { browser, edge, OFTEN, origin, postLikedBy, show, signedIn, stopClock } from "./rig.ts";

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

test("the heart follows a like and an unlike on another device at the next refresh", async (context) => {
  const page = await pageForTest(context, browser);
  const id = fresh();
  const pass = await stopClock(page);
  await show(page, signedIn("me") + likeButton(id));
  await pass(1);
  for (const liked of [true, false]) {
    await origin.likeAll(id, ["me"], liked);
    await eventuallyEqual(() => edge.count(id), +liked);
    await pass(16);
    assert.deepEqual(await faces(page), [liked ? "♥1" : "0"]);
  }
});

test("moving counts show within 3 s, and a quiet page asks every 15 s", async (context) => {
  const page = await pageForTest(context, browser);
  const id = fresh();
  const pass = await stopClock(page);
  let count = 0;
  await page.route("**/v1/counts/**", (route) =>
    route.fulfill({ headers: { "access-control-allow-origin": "*" }, json: { counts: { [id]: count } } }),
  );
  const calls = await show(page, signedIn("me") + likeButton(id));
  const reads = (kind: string) => calls.filter(({ route }) => route.includes(kind)).length;
  await pass(1);
  for (count = 1; count <= 8; count++) {
    await pass(3);
    assert.deepEqual(await faces(page), [`${count}`]);
  }
  assert.ok(reads("liked") <= 4, `${reads("liked")} reads that no cache can answer, in 25 s`);

  await pass(3);
  await page.clock.fastForward(60_000);
  await pass(1);
  calls.length = 0;
  await pass(31);
  assert.deepEqual([reads("counts"), reads("liked")], [2, 2]);
});

test("after a reload, the count that came with the viewer's click is not kept for long", async (context) => {
  const page = await pageForTest(context, browser);
  const id = fresh();
  const pass = await stopClock(page);
  await show(page, signedIn("me") + likeButton(id));
  const changes = await listen(page, "seawall-change");
  await page.getByRole("button").click();
  await eventually(() => changes.length === 1);
  await origin.likeAll(id, ["other"]);
  await eventuallyEqual(() => edge.count(id), 2);
  await page.reload();
  await pass(6);
  assert.deepEqual(await faces(page), ["♥2"]);
});

test("reads do not pile up behind a slow one, whose answer still counts", async (context) => {
  const page = await pageForTest(context, browser);
  await stopClock(page);
  const sendCounts = await hold(page, "**/v1/counts/**");
  const calls = await show(page, likeButton(fresh()));
  await page.clock.runFor(10_000);
  sendCounts();
  await untilFaces(page, "0");
  assert.equal(calls.length, 1);
});
