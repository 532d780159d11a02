import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, eventuallyEqual, fresh } from "../../../tools/stack/index.ts";
import { faces, holdLikes, likeButton, listen, untilFaces } from "../blog.ts";
import { pageForTest } from "../rig.ts";
import { browser, expiredToken, show, stopClock } from "./rig.ts";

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

test("a refusal is there to see for a while, moves nothing, and is not cut off by a card", async (context) => {
  const page = await pageForTest(context, browser);
  const pass = await stopClock(page);
  await show(
    page,
    '<div style="position: relative; overflow: hidden"><seawall-like ns="goods" subject="a"></seawall-like></div><p>Next',
  );
  const before = await page.locator("p").boundingBox();
  await page.getByRole("button").click();
  const message = page.getByText("That was not saved.");
  await message.waitFor();
  const seen = await message.evaluate((element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    const root = element.getRootNode() as ShadowRoot;
    return width > 100 && root.elementFromPoint(x + width / 2, y + height / 2) === element;
  });
  assert.ok(seen);
  assert.deepEqual(await page.locator("p").boundingBox(), before);
  await pass(9);
  assert.equal(await page.getByRole("status").textContent(), "");
});

test("an expired sign-in is told apart, in the page's own words if it has any", async (context) => {
  const page = await pageForTest(context, browser);
  for (const [labels, message] of [
    ["", "Please sign in again."],
    ['error-label="Fehler" expired-label="Bitte anmelden"', "Bitte anmelden"],
    ['error-label="Fehler"', "Fehler"],
  ]) {
    await show(page, likeButton(fresh(), `token="${expiredToken("me")}" ${labels}`));
    await page.getByRole("button").click();
    await eventuallyEqual(() => page.getByRole("status").textContent(), message);
  }
});
