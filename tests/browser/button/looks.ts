import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { eventuallyEqual, fresh, ROOT } from "../../../tools/stack/index.ts";
import { hold, likeButton, listen, untilFaces } from "../blog.ts";
import { pageForTest } from "../rig.ts";
import { browser, edge, origin, postLikedBy, show, signedIn } from "./rig.ts";

/** The rule that docs/button.md gives for keeping the button's place. */
const PLACE = /:not\(\[readonly\]\) \{ (.*) \}/.exec(readFileSync(join(ROOT, "docs/button.md"), "utf8"))?.[1];

function placesOf(page: Page): Promise<unknown[]> {
  return page.locator("b").evaluateAll((all) => all.map((each) => each.getBoundingClientRect().toJSON()));
}

function styleOf(page: Page, selector: string, property: string): Promise<string> {
  return page.locator(selector).evaluate((element, name) => getComputedStyle(element).getPropertyValue(name), property);
}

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

test("a page can set its colour", async (context) => {
  const page = await pageForTest(context, browser);
  await show(page, signedIn("me") + likeButton(await postLikedBy("me"), 'style="--seawall-color: rgb(1, 2, 3)"'));
  const fill = () => page.locator("seawall-like[liked] svg").evaluate((icon) => getComputedStyle(icon).fill);
  assert.equal(await fill(), "rgb(1, 2, 3)");
});

test("with the documented rule, nothing moves as the script and then the count arrive", async (context) => {
  const page = await pageForTest(context, browser);
  const id = await postLikedBy(...Array.from({ length: 1_000 }, (_, user) => `${user}`));
  const [sendScript, sendCounts] = [await hold(page, "**/button.js"), await hold(page, "**/v1/counts/**")];
  const loaded = show(page, `<p><b>Before</b> ${likeButton(id, `style="${PLACE}"`)} <b>beside</b></p><b>Below</b>`);
  await page.getByText("Below").waitFor();
  const before = await placesOf(page);
  sendScript();
  await loaded;
  await untilFaces(page, "");
  assert.deepEqual(await placesOf(page), before);
  sendCounts();
  await untilFaces(page, "1,000");
  assert.deepEqual(await placesOf(page), before);
});

test("with a script that is not async, nothing moves even without that rule", async (context) => {
  const page = await pageForTest(context, browser);
  const id = await postLikedBy(...Array.from({ length: 999 }, (_, user) => `${user}`));
  const sendCounts = await hold(page, "**/v1/counts/**");
  await page.addInitScript(() =>
    document.addEventListener("readystatechange", () => {
      if (document.readyState === "interactive") document.title = `${!!document.querySelector("seawall-like:defined")}`;
    }),
  );
  await show(page, `<p>${likeButton(id)} <b>beside</b></p><b>Below</b>`, { script: "" });
  assert.equal(await page.title(), "true");
  const before = await placesOf(page);
  sendCounts();
  await untilFaces(page, "999");
  assert.deepEqual(await placesOf(page), before);
});

test("it works in a browser with no constructable style sheets, nor what came with them", async (context) => {
  const page = await pageForTest(context, browser);
  await page.addInitScript(() => {
    Reflect.set(window, "CSSStyleSheet", StyleSheet);
    Reflect.deleteProperty(ShadowRoot.prototype, "adoptedStyleSheets");
    Reflect.deleteProperty(AbortSignal, "timeout");
    for (const name of ["ariaLabel", "ariaPressed"]) Reflect.deleteProperty(Element.prototype, name);
  });
  const id = fresh();
  await show(page, likeButton(id), { styles: "'unsafe-inline'" });
  await page.getByRole("button", { name: "Like" }).click();
  await eventuallyEqual(() => origin.count(id), 1);
  assert.equal(await styleOf(page, "[aria-pressed=true] svg", "fill"), "rgb(229, 56, 93)");
});

test("a mouse gets a hover style, and a tap leaves none", async (context) => {
  for (const phone of [false, true]) {
    const page = await pageForTest(context, browser, { hasTouch: phone, isMobile: phone });
    await show(page, signedIn("me") + likeButton(await postLikedBy("me")));
    await untilFaces(page, "♥1");
    await page.getByRole("button")[phone ? "tap" : "click"]();
    await untilFaces(page, "0");
    const border = await styleOf(page, "button:hover", "border-top-color");
    assert.equal(border, phone ? "rgba(136, 136, 136, 0.4)" : "rgb(229, 56, 93)");
  }
});

test("the count can be short or hidden", async (context) => {
  const page = await pageForTest(context, browser);
  const counts = { a: 999, b: 1_234, c: 5_600_000 };
  await page.route("**/v1/counts/**", (route) =>
    route.fulfill({ headers: { "access-control-allow-origin": "*" }, json: { counts } }),
  );
  await show(page, ["a", "b", "c"].map((id) => likeButton(id, 'count="short"')).join("") + likeButton("b"));
  await untilFaces(page, "999", "1.2K", "5.6M", "1,234");
  await page.locator("seawall-like").evaluateAll((all) => all.map((each) => each.setAttribute("count", "hidden")));
  await untilFaces(page, "", "", "", "");
  assert.equal(await page.locator("[part=count]:visible").count(), 0);
});

test("a read-only count is plain text that follows the page's button", async (context) => {
  const page = await pageForTest(context, browser);
  const id = await postLikedBy("a");
  await show(page, `${signedIn("me")}<a href="/post">${likeButton(id, "readonly")} likes</a>${likeButton(id)}`);
  await page.getByRole("link", { name: "1 likes" }).waitFor();
  await page.getByRole("button").click();
  await page.getByRole("link", { name: "2 likes" }).locator("[part=count]").click();
  await page.waitForURL("**/post");
  await eventuallyEqual(() => edge.liked(id, "me"), true);
});
