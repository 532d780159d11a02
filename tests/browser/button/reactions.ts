import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, eventuallyEqual, fresh } from "../../../tools/stack/index.ts";
import { faces, holdLikes, listen, untilFaces } from "../blog.ts";
import { pageForTest } from "../rig.ts";
import { browser, OFTEN, origin, show, signedIn } from "./rig.ts";

const button = (id: string, attributes: string) =>
  `<seawall-like ns="votes" subject="${id}" ${attributes}></seawall-like>`;
const votes = (id: string) => button(id, 'reaction="up"') + button(id, 'reaction="down" label="Downvote"');

test("a vote moves at once from one button to the other, by keyboard, and is there after a reload", async (context) => {
  const page = await pageForTest(context, browser);
  const id = fresh();
  await origin.likeAll(id, ["a", "b"], true, "votes");
  await show(page, signedIn("me") + votes(id));
  await untilFaces(page, "2", "0");
  const [changes, release] = [await listen(page, "seawall-change"), await holdLikes(page)];
  for (const [key, ...wanted] of [
    ["Enter", "♥3", "0"],
    ["Space", "2", "♥1"],
  ]) {
    await page.keyboard.press("Tab");
    await page.keyboard.press(key);
    assert.deepEqual(await faces(page), wanted);
  }
  release();
  const tally = { count: 3, reactions: { up: 2, down: 1, clap: 0 }, score: 0 };
  await eventuallyEqual(
    () => changes,
    [{ ns: "votes", subject: id, liked: true, reaction: "down", amount: 1, ...tally }],
  );
  await page.reload();
  await untilFaces(page, "2", "♥1");
  assert.match(
    await page.locator("body").ariaSnapshot(),
    /button "up":[^]*"2"[^]*button "Downvote" \[pressed\]:[^]*"1"/,
  );
  await page.getByRole("button", { name: "Downvote" }).click();
  await eventuallyEqual(() => origin.count(id, "votes"), 2);
});

test("a refused change of vote goes back to the old one, and another device's shows", async (context) => {
  const page = await pageForTest(context, browser);
  const id = fresh();
  await origin.likeAll(id, ["me"], true, "votes");
  await show(page, signedIn("me") + votes(id) + button(id, 'reaction="wow"') + button(id, "readonly score"), OFTEN);
  await untilFaces(page, "♥1", "0", "", "♥");
  await page.getByRole("button", { name: "wow" }).click();
  await page.getByText("That was not saved.").waitFor();
  assert.deepEqual(await faces(page), ["♥1", "0", "", "♥"]);
  (await origin.react(id, "me", { reaction: "down" }, "votes")).ok();
  await page.locator("[score]").getByText("-2").waitFor();
  await untilFaces(page, "0", "♥1", "", "♥");
});

test("claps add up to their limit in few calls, are announced, and can be taken back", async (context) => {
  const page = await pageForTest(context, browser);
  const id = fresh();
  (await origin.react(id, "a", { reaction: "clap", amount: 2 }, "votes")).ok();
  const calls = await show(page, signedIn("me") + button(id, 'reaction="clap" max="5"') + "<p>Next</p>");
  const [clap, undo] = ["clap", "Undo"].map((name) => page.getByRole("button", { name }));
  await clap.getByText("2").waitFor();
  const [box, release] = [await page.locator("seawall-like").boundingBox(), await holdLikes(page)];
  assert.equal(await undo.count(), 0);
  for (let press = 0; press < 7; press++) await clap.press("Enter");
  assert.deepEqual([await clap.innerText(), await page.locator("[aria-live]").innerText()], ["7", "+5"]);
  assert.deepEqual(await page.locator("seawall-like").boundingBox(), box);
  release();
  await eventually(async () => (await origin.tally(id, "votes")).score === 7);
  assert.equal(calls.filter(({ route }) => route.startsWith("PUT")).length, 2);

  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await eventually(async () => (await origin.tally(id, "votes")).score === 2);
  assert.equal(await clap.and(page.locator(":focus")).innerText(), "2");
});
