import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, eventuallyEqual, fresh } from "../../../tools/stack/index.ts";
import { holdLikes, likeButton, untilFaces } from "../blog.ts";
import { pageForTest } from "../rig.ts";
import { browser, edge, origin, postLikedBy, setToken, show, signedIn, stopClock } from "./rig.ts";

const NO_TOKEN = '<meta name="seawall-token" content="">';

test("a visitor who signs in keeps their likes, even one that is under way, and counts once", async (context) => {
  const page = await pageForTest(context, browser);
  const user = fresh();
  const ids = [await postLikedBy(user), fresh()];
  await show(page, NO_TOKEN + ids.map((id) => likeButton(id)).join(""));
  await page.getByRole("button").first().click();
  await eventuallyEqual(() => origin.count(ids[0]), 2);
  const release = await holdLikes(page);
  await page.getByRole("button").last().click();
  await setToken(page, edge.token(user));
  await untilFaces(page, "♥2", "0");
  release();
  await untilFaces(page, "♥1", "♥1");
  for (const id of ids) await eventuallyEqual(() => origin.likers(id), [user]);

  const calls = await show(page, signedIn("next") + likeButton(ids[1]));
  await untilFaces(page, "1");
  assert.ok(calls.every(({ route }) => route.startsWith("GET")));
});

test("an adoption that fails is tried once on each page, and a page can do without it", async (context) => {
  const page = await pageForTest(context, browser);
  const [id, user, pass] = [fresh(), fresh(), await stopClock(page)];
  await show(page, likeButton(id));
  await page.getByRole("button").click();
  await eventuallyEqual(() => origin.count(id), 1);
  await eventually(() => page.evaluate("unanswered.size === 0"));

  await page.route("**/v1/me/adopt", (route) => route.abort(), { times: 1 });
  for (const [script, tries, liked] of [
    ['async data-adopt="off"', 0, false],
    ["async", 1, false],
    ["async", 1, true],
  ] as const) {
    const calls = await show(page, signedIn(user) + likeButton(id), { script });
    await pass(3);
    assert.equal(calls.filter(({ route }) => route.endsWith("adopt")).length, tries);
    assert.equal(await edge.liked(id, user), liked);
  }
});
