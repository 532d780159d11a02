import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { buffer } from "node:stream/consumers";
import { freePort, HOST } from "../../tools/stack/index.ts";

export const LIKES = "/edge/v1/likes";
export const COUNTS = "/edge/v1/counts";
export const LIKED = "/edge/v1/liked";

export interface Answer {
  status: number;
  headers: Record<string, string>;
  text: string;
  /** The headers are sent at once, and the text when this has settled. */
  textAfter?: Promise<void>;
}

/** A call from the edge. */
export interface Call {
  path: string;
  headers: Record<string, string>;
  text: string;
  /** The clicks, queries or pairs of a batch. */
  entries: any[];
  /** Sends the call on to the origin. */
  forward(): Promise<Answer>;
  /** Set once the edge has been answered. */
  answer?: Answer;
}

/** `"cut"` closes the connection without a reply. */
export type Interceptor = (call: Call) => Promise<Answer | "cut">;

const HOP_HEADERS = new Set(["connection", "content-length", "host", "keep-alive", "transfer-encoding"]);

function endToEnd(headers: Iterable<[string, unknown]>): Record<string, string> {
  return Object.fromEntries([...headers].filter(([name]) => !HOP_HEADERS.has(name)).map(([k, v]) => [k, String(v)]));
}

/** Stands between the edge and an origin, to watch their calls and to disturb them. */
export class Proxy {
  readonly calls: Call[] = [];
  readonly url: string;
  intercept?: Interceptor;
  readonly #target: string;
  readonly #server = createServer({ keepAliveTimeout: 0, maxHeaderSize: 65_536 }, (request, response) => {
    this.#serve(request, response).catch(() => response.destroy());
  });

  constructor(target: string, port: number) {
    this.#target = target;
    this.url = `http://${HOST}:${port}`;
  }

  static async start(target: string): Promise<Proxy> {
    const proxy = new Proxy(target, await freePort());
    await proxy.listen();
    return proxy;
  }

  async listen(): Promise<void> {
    const port = Number(new URL(this.url).port);
    await once(this.#server.listen({ host: HOST, port, backlog: 2048 }).unref(), "listening");
  }

  /** From now on connections are refused, as by a dead origin. */
  async close(): Promise<void> {
    const closed = once(this.#server.close(), "close");
    this.#server.closeAllConnections();
    await closed;
  }

  /** The calls under `path` that name `id`. */
  callsFor(path: string, id: string): Call[] {
    return this.calls.filter((call) => call.path.startsWith(path) && (call.path + call.text).includes(id));
  }

  /** Holds back the origin's answers to the calls that name `id`, until the returned function is called. */
  hold(id: string): () => void {
    const { promise, resolve } = Promise.withResolvers<void>();
    this.intercept = async (call) => {
      const answer = await call.forward();
      if ((call.path + call.text).includes(id)) await promise;
      return answer;
    };
    return resolve;
  }

  /** Changes what the origin says of every count and item. */
  restate(values: { ageMs?: number; maxStaleMs?: number }): void {
    this.intercept = async (call) => {
      const answer = await call.forward();
      for (const [name, value] of Object.entries({ age: values.ageMs, "max-stale": values.maxStaleMs })) {
        if (value === undefined) continue;
        const [header, field] = [`seawall-${name}-ms`, `"${name.replace("-", "_")}_ms":`];
        if (header in answer.headers) answer.headers[header] = `${value}`;
        if (call.path === COUNTS) answer.text = answer.text.replaceAll(new RegExp(`${field}\\d+`, "g"), field + value);
      }
      return answer;
    };
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const text = (await buffer(request)).toString();
    const { clicks, queries, pairs } = JSON.parse(text || "{}");
    const call: Call = {
      path: request.url!,
      headers: endToEnd(Object.entries(request.headers)),
      text,
      entries: clicks ?? queries ?? pairs ?? [],
      forward: async () => {
        const options = { method: request.method, headers: call.headers, body: call.text || null };
        const reply = await fetch(this.#target + call.path, options);
        return { status: reply.status, headers: endToEnd(reply.headers), text: await reply.text() };
      },
    };
    this.calls.push(call);
    const answer = await (this.intercept ? this.intercept(call) : call.forward());
    if (answer === "cut") return void response.destroy();
    call.answer = answer;
    response.writeHead(answer.status, answer.headers);
    if (answer.textAfter) {
      response.flushHeaders();
      await answer.textAfter;
    }
    response.end(answer.text);
  }
}

/** An origin that takes calls and never answers. */
export const frozen: Interceptor = () => new Promise(() => {});

export function problem(status: number, detail: string, headers: Record<string, string> = {}): Answer {
  return {
    status,
    headers: { "content-type": "application/problem+json", ...headers },
    text: JSON.stringify({ status, detail }),
  };
}
