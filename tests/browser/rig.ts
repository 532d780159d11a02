import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, type TestContext } from "node:test";
import { type Browser, type BrowserContextOptions, chromium, type LaunchOptions, type Page } from "playwright-core";
import { Failure } from "../../tools/stack/index.ts";

const PATIENCE_MS = 20_000;

function findChromium(): string {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const usual = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) =>
    folders.map((folder) => join(folder, name)),
  );
  const path = process.env.SEAWALL_CHROMIUM ?? usual.find((each) => existsSync(each));
  if (!path) throw new Failure("install Chromium, or name its program in SEAWALL_CHROMIUM");
  return path;
}

/** One Chromium for all the tests of a file. */
export async function browserForFile(options: LaunchOptions = {}): Promise<Browser> {
  const browser = await chromium.launch({
    executablePath: findChromium(),
    args: ["--disable-gpu", "--disable-quic"],
    ...options,
  });
  after(() => browser.close());
  return browser;
}

/** A page with storage of its own. An uncaught error or a breach of the page's CSP fails the test. */
export async function pageForTest(
  context: TestContext,
  browser: Browser,
  options: BrowserContextOptions = {},
): Promise<Page> {
  const page = await browser.newPage({ locale: "en-US", ...options });
  const errors: string[] = [];
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => errors.push(error.message));
  page.on(
    "console",
    (message) => /Content.Security.Policy|Trusted/.test(message.text()) && errors.push(message.text()),
  );
  context.after(async () => {
    await page.close();
    assert.deepEqual(errors, []);
  });
  return page;
}
