// Likes offered at a set pace, whether or not the origin keeps up. wrk cannot do that: it waits for each reply.

import { Agent, type IncomingMessage, request } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { type BatchResult, Failure, fresh, type Site } from "../../stack/index.ts";

/** The largest that the API takes, so that offering a like costs far less than refusing it. */
const BATCH_SIZE = 1000;
const SERIAL = "########";
/** Under the origin's `server.max_connections`. */
const MOST_CONNECTIONS = 4000;
const TICK_MS = 2;

/** One run's batches of new users, who like one new post. */
export class Crowd {
  readonly subject = fresh();
  /** Likes that got 200, and those that got 503 inside a batch that was taken, and so may have been applied. */
  acknowledged = 0;
  uncertain = 0;
  /** The times of the batches that were taken, and of those that were refused whole. */
  readonly takenMs: number[] = [];
  readonly refusedMs: number[] = [];
  readonly #site: Site;
  readonly #agent = new Agent({ keepAlive: true, maxSockets: MOST_CONNECTIONS, maxFreeSockets: MOST_CONNECTIONS });
  readonly #template: string;
  #batches = 0;
  #written = 0;

  constructor(site: Site) {
    const operation = (index: number) => ({ ns: "posts", id: this.subject, user: `u${index}-${SERIAL}`, liked: true });
    this.#site = site;
    this.#template = JSON.stringify({ ops: Array.from({ length: BATCH_SIZE }, (_, index) => operation(index)) });
  }

  /** Keeps `width` batches under way. Returns acknowledged likes a second. */
  async follow(width: number, seconds: number): Promise<number> {
    const startedMs = performance.now();
    const sendInTurn = async (): Promise<void> => {
      while (performance.now() - startedMs < seconds * 1000) await this.#send();
    };
    await Promise.all(Array.from({ length: width }, sendInTurn));
    return this.#finish(startedMs);
  }

  /** Returns the likes a second that were acknowledged, and that really went out in time. */
  async offer(likesPerSecond: number, seconds: number): Promise<{ rate: number; offeredRate: number }> {
    const [startedMs, replies] = [performance.now(), [] as Promise<void>[]];
    const failures: unknown[] = [];
    for (let elapsed = 0; elapsed < seconds; elapsed = (performance.now() - startedMs) / 1000) {
      while (replies.length * BATCH_SIZE < elapsed * likesPerSecond) {
        replies.push(this.#send().catch((error) => void failures.push(error)));
      }
      await sleep(TICK_MS);
    }
    const offeredRate = (1000 * this.#written * BATCH_SIZE) / (performance.now() - startedMs);
    await Promise.all(replies);
    if (failures.length > 0) throw new Failure(`${failures.length} requests failed, the first with ${failures[0]}`);
    return { rate: this.#finish(startedMs), offeredRate };
  }

  #finish(startedMs: number): number {
    this.#agent.destroy();
    return (1000 * this.acknowledged) / (performance.now() - startedMs);
  }

  async #send(): Promise<void> {
    const sentMs = performance.now();
    const body = this.#template.replaceAll(SERIAL, (this.#batches++).toString(16).padStart(SERIAL.length, "0"));
    const headers = { authorization: `Bearer ${this.#site.secrets.service}`, "content-type": "application/json" };
    const reply = await new Promise<IncomingMessage>((resolve, reject) => {
      request(`${this.#site.client.url}/v1/batch/likes`, { method: "POST", headers, agent: this.#agent }, resolve)
        .on("error", reject)
        .end(body, "latin1", () => this.#written++);
    });
    const text = await buffer(reply);
    if (reply.statusCode === 503 && reply.headers["retry-after"])
      return void this.refusedMs.push(performance.now() - sentMs);
    if (reply.statusCode !== 200) throw new Failure(`HTTP ${reply.statusCode}: ${text}`);

    const results: BatchResult[] = text.includes('"error"') ? JSON.parse(text.toString()).results : [];
    const errors = results.flatMap((result) => ("error" in result ? [result.error] : []));
    const unexpected = errors.find((error) => error.status !== 503);
    if (unexpected) throw new Failure(unexpected.detail);
    this.uncertain += errors.length;
    this.acknowledged += BATCH_SIZE - errors.length;
    this.takenMs.push(performance.now() - sentMs);
  }
}
