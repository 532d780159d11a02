import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { after } from "node:test";
import type { Locator, Page } from "playwright-core";
import { eventuallyEqual, HOST } from "../../tools/stack/index.ts";

/** A site on another web origin than the edge, which loads the button under a strict CSP. */
export async function blogForFile(edgeUrl: string) {
  let [html, styleSources] = ["", ""];
  const policy = `default-src 'none'; script-src ${edgeUrl}; connect-src ${edgeUrl}; style-src-attr 'unsafe-inline'; require-trusted-types-for 'script'`;
  const server = createServer((_, reply) => {
    reply.setHeader("content-security-policy", `${policy}; style-src ${styleSources}`);
    reply.writeHead(200, { "content-type": "text/html; charset=utf-8" }).end(html);
  }).listen(0, HOST);
  await once(server, "listening");
  after(() => server.close().closeAllConnections());

  /** Makes `body` the site's one page, and returns its address at `path`. */
  const serve = (body: string, { path = "/", script = "async", styles = "'none'" } = {}): string => {
    styleSources = styles;
    html = `<!doctype html><script src="${edgeUrl}/v1/button.js" ${script}></script>${body}`;
    return `http://${HOST}:${(server.address() as AddressInfo).port}${path}`;
  };

  /** Shows it, and returns the API calls that the page makes from now on. */
  const show = async (page: Page, ...what: Parameters<typeof serve>): Promise<Call[]> => {
    const calls: Call[] = [];
    page.on("request", (request) => {
      const { pathname, searchParams } = new URL(request.url());
      if (request.resourceType() !== "fetch" || request.method() === "OPTIONS") return;
      calls.push({ route: `${request.method()} ${pathname}`, ids: searchParams.getAll("id") });
    });
    await page.goto(serve(...what));
    return calls;
  };
  return Object.assign(show, { serve });
}

export interface Call {
  route: string;
  ids: string[];
}

export function likeButton(subject: string, attributes = ""): string {
  return `<seawall-like ns="posts" subject="${subject}" ${attributes}></seawall-like>`;
}

/** What each button shows: its count, after a heart if it is pressed. */
export function faces(page: Page | Locator): Promise<string[]> {
  return page
    .locator("seawall-like button")
    .evaluateAll((buttons) => buttons.map((button) => (button.ariaPressed === "true" ? "♥" : "") + button.textContent));
}

export function untilFaces(page: Page, ...wanted: string[]): Promise<void> {
  return eventuallyEqual(() => faces(page), wanted);
}

/** Collects the details of the events of one type. */
export async function listen(page: Page, type: string): Promise<unknown[]> {
  const details: unknown[] = [];
  const name = `on_${type.replace("-", "_")}`;
  await page.exposeFunction(name, (detail: unknown) => details.push(detail));
  await page.evaluate(
    (names) => addEventListener(names.type, (event) => Reflect.get(window, names.name)((event as CustomEvent).detail)),
    { type, name },
  );
  return details;
}

/** Keeps the requests that match `pattern` from leaving until the returned function is called. */
export async function hold(page: Page, pattern: string): Promise<() => void> {
  const { promise, resolve } = Promise.withResolvers<void>();
  await page.route(pattern, (route) => promise.then(() => route.continue()));
  return resolve;
}

export function holdLikes(page: Page): Promise<() => void> {
  return hold(page, "**/v1/likes/**");
}
