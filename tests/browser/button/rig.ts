import { after } from "node:test";
import type { Page } from "playwright-core";
import { eventually, eventuallyEqual, fresh, startStack, userToken } from "../../../tools/stack/index.ts";
import { VOTES } from "../../origin/rig.ts";
import { blogForFile } from "../blog.ts";
import { browserForFile } from "../rig.ts";

const namespaces = { numbers: { id_pattern: "[0-9]+" }, votes: VOTES };
const stack = await startStack({ redis: "single", config: { namespaces } });
after(() => stack.stop());

export const [origin, edge] = [stack.site.client, stack.edge.client];
export const browser = await browserForFile({ ignoreDefaultArgs: ["--disable-back-forward-cache"] });
export const show = await blogForFile(edge.url);

export const OFTEN = { script: 'async data-refresh="2"' };
export const signedIn = (user: string) => `<meta name="seawall-token" content="${edge.token(user)}">`;
export const expiredToken = (user: string) => userToken(user, edge.secrets.jwt, -3_600);

export function setToken(page: Page, token: string): Promise<void> {
  return page.locator("meta").evaluate((meta, content) => meta.setAttribute("content", content), token);
}

export async function postLikedBy(...users: string[]): Promise<string> {
  const id = fresh();
  await origin.likeAll(id, users);
  // A page that read an older count would keep it until its next refresh.
  await eventuallyEqual(() => origin.count(id), users.length);
  return id;
}

/** Stops the page's clock. The returned function lets seconds pass, in each of which every call is answered. */
export async function stopClock(page: Page): Promise<(seconds: number) => Promise<void>> {
  await page.clock.install();
  await page.clock.pauseAt(Date.now() + 60_000);
  await page.addInitScript(() => {
    const [send, unanswered] = [fetch, new Set()];
    Reflect.set(window, "unanswered", unanswered);
    window.fetch = async (...request) => {
      unanswered.add(request);
      try {
        const reply = await send(...request);
        const body: unknown = await reply.json();
        return Object.assign(reply, { json: async () => body });
      } finally {
        unanswered.delete(request);
      }
    };
  });
  return async (seconds) => {
    // What is on the screen is found out on the real clock.
    await page.evaluate(
      () => new Promise<void>((seen) => new IntersectionObserver(() => seen()).observe(document.body)),
    );
    for (let second = 0; second < seconds; second++) {
      await page.clock.runFor(1_000);
      await eventually(() => page.evaluate("unanswered.size === 0"));
    }
  };
}
