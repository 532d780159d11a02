// The main cases again, in Firefox. Playwright needs a build of its own, so these are driven by Puppeteer.

import assert from "node:assert/strict";
import { after, afterEach, before, beforeEach, describe, test } from "node:test";
import { type Browser, launch, type Page } from "puppeteer-core";
import { eventually, eventuallyEqual, fresh } from "../../../tools/stack/index.ts";
import { likeButton } from "../blog.ts";
import { findProgram } from "../rig.ts";
import { edge, expiredToken, origin, postLikedBy, show, signedIn } from "./rig.ts";

describe("in Firefox", () => {
  let firefox: Browser;
  let page: Page;
  before(async () => {
    const executablePath = findProgram("SEAWALL_FIREFOX", "firefox", "firefox-esr");
    firefox = await launch({ browser: "firefox", executablePath });
  });
  beforeEach(async () => (page = await (await firefox.createBrowserContext()).newPage()));
  afterEach(() => page.browserContext().close());
  after(() => firefox.close());

  const press = () => eventually(() => page.click("seawall-like >>> button"));
  const setToken = (token: string) => page.$eval("meta", (meta, content) => void (meta.content = content), token);
  const parts = (name: string) =>
    page.$$eval(`>>> [part=${name}]`, (all) =>
      all.map((each) => (each.ariaPressed === "true" ? "♥" : "") + each.textContent),
    );
  const untilFaces = (...wanted: string[]) => eventuallyEqual(() => parts("button"), wanted);

  test("a visitor likes inside a link, is known after a reload, and keeps the like on signing in", async () => {
    const [id, user] = [await postLikedBy("a"), fresh()];
    await page.goto(show.serve(`<meta name="seawall-token" content=""><a href="/post">${likeButton(id)}</a>`));
    await untilFaces("1");
    await press();
    await eventuallyEqual(() => origin.count(id), 2);
    assert.equal(new URL(page.url()).pathname, "/");
    await page.reload();
    await untilFaces("♥2");
    await setToken(edge.token(user));
    await eventuallyEqual(() => origin.likers(id), ["a", user].toSorted());
    await untilFaces("♥2");
  });

  test("a click belongs to the present user and route, and a refusal is shown", async () => {
    const path = `/${fresh()}`;
    await page.goto(
      show.serve(`${signedIn("a")}<link rel="canonical" href="/first"><seawall-like ns="posts"></seawall-like>`),
    );
    await page.evaluate((url) => history.pushState(null, "", url), path);
    await press();
    await setToken(edge.token("b"));
    await press();
    await eventuallyEqual(() => origin.likers(path), ["a", "b"]);
    await setToken(expiredToken("c"));
    await press();
    await eventuallyEqual(() => parts("error"), ["Please sign in again."]);
  });

  test("votes and claps work by keyboard", async () => {
    const id = fresh();
    const button = (more: string) => `<seawall-like ns="votes" subject="${id}" ${more}></seawall-like>`;
    await page.goto(show.serve(signedIn("me") + button('reaction="down"') + button('reaction="clap" max="5"')));
    await untilFaces("0", "0");
    await press();
    await untilFaces("♥1", "0");
    for (const key of ["Tab", "Enter", "Space"] as const) await page.keyboard.press(key);
    await untilFaces("0", "♥2");
    await eventuallyEqual(async () => (await origin.tally(id, "votes")).reactions, { up: 0, down: 0, clap: 2 });
  });

  test("going back and forward shows the clicks that were made meanwhile", async () => {
    const id = fresh();
    for (const path of ["/list", "/post"]) {
      await page.goto(show.serve(signedIn("me") + likeButton(id), { path, script: 'async data-refresh="600"' }));
      await untilFaces("0");
    }
    for (const [step, path, liked] of [
      [-1, "/list", true],
      [1, "/post", false],
    ] as const) {
      await press();
      await eventuallyEqual(() => edge.liked(id, "me"), liked);
      await page.evaluate((by) => void setTimeout(() => history.go(by)), step);
      await eventuallyEqual(() => page.evaluate("location.pathname"), path);
      await untilFaces(liked ? "♥1" : "0");
    }
  });
});
