import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, type TestContext } from "node:test";
import { type Browser, type BrowserContextOptions, chromium, type LaunchOptions, type Page } from "playwright-core";
import { eventually, Failure } from "../../tools/stack/index.ts";

const PATIENCE_MS = 20_000;

export function findProgram(variable: string, ...names: string[]): string {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const usual = names.flatMap((name) => folders.map((folder) => join(folder, name)));
  const path = process.env[variable] ?? usual.find((each) => existsSync(each));
  if (!path) throw new Failure(`install ${names[0]}, or name its program in ${variable}`);
  return path;
}

export function untilText(page: Page, selector: string, pattern: RegExp): Promise<void> {
  return eventually(async () => assert.match(await page.locator(selector).innerText(), pattern));
}

/** One Chromium for all the tests of a file. */
export async function browserForFile(options: LaunchOptions = {}): Promise<Browser> {
  const browser = await chromium.launch({
    executablePath: findProgram("SEAWALL_CHROMIUM", "chromium", "chromium-browser", "google-chrome"),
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
