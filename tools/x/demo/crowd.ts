// The readers and likers of one viral post.

import { Agent, get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { fresh, type OriginClient } from "../../stack/index.ts";

const TICK_MS = 20;
const RAMP_MS = 8_000;
const REPLY_MS = 5_000;
const MOST_IN_FLIGHT = 256;
/** `wrangler dev` carries too few requests to make a key hot, so most reads go straight to the origin. */
const EDGE_SHARE = 0.1;
const LIKES_PER_READ = 0.1;

export class Crowd {
  readonly done = { reads: 0, likes: 0, failures: 0 };
  // fetch costs several times the CPU per request, which the servers need.
  readonly #agent = new Agent({ keepAlive: true, maxSockets: 16 });
  readonly #origin: OriginClient;
  readonly #edgeUrl: string;
  readonly #id: string;

  constructor(origin: OriginClient, edgeUrl: string, id: string) {
    this.#origin = origin;
    this.#edgeUrl = edgeUrl;
    this.#id = id;
  }

  /** Builds up to `rate` reads a second. What the servers cannot take in time is left out, never queued. */
  async run(rate: number, durationMs: number): Promise<void> {
    const rampMs = Math.min(RAMP_MS, durationMs / 4);
    const start = performance.now();
    const pace = async (share: number, send: (count: number) => Promise<unknown>): Promise<void> => {
      const calls = new Set<Promise<unknown>>();
      let last = start;
      let owed = 0;
      let inFlight = 0;
      while (last - start < durationMs) {
        await sleep(TICK_MS);
        const now = performance.now();
        owed += (share * rate * Math.min(1, (now - start) / rampMs) * (now - last)) / 1_000;
        last = now;
        const count = Math.min(Math.floor(owed), MOST_IN_FLIGHT - inFlight);
        owed %= 1;
        inFlight += count;
        if (count === 0) continue;
        const call = send(count).then(() => {
          inFlight -= count;
          calls.delete(call);
        });
        calls.add(call);
      }
      await Promise.all(calls);
    };
    const readFrom = (url: string) => (count: number) =>
      Promise.all(Array.from({ length: count }, () => this.#read(url)));
    await Promise.all([
      pace(1 - EDGE_SHARE, readFrom(this.#origin.url)),
      pace(EDGE_SHARE, readFrom(this.#edgeUrl)),
      pace(LIKES_PER_READ, (count) => this.#like(count)),
    ]);
    this.#agent.destroy();
  }

  async #read(url: string): Promise<void> {
    const answered = await new Promise<boolean>((resolve) => {
      const request = get(`${url}/v1/items/posts/${this.#id}`, {
        agent: this.#agent,
        signal: AbortSignal.timeout(REPLY_MS),
      });
      request.on("response", (reply) => reply.resume().on("close", () => resolve(reply.statusCode === 200)));
      request.on("error", () => resolve(false));
    });
    this.done[answered ? "reads" : "failures"]++;
  }

  async #like(count: number): Promise<void> {
    const results = await this.#origin.likeAll(this.#id, Array.from({ length: count }, fresh)).catch(() => []);
    const accepted = results.filter((result) => "liked" in result).length;
    this.done.likes += accepted;
    this.done.failures += count - accepted;
  }
}
