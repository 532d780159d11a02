// What the tests of the shapes share.

import assert from "node:assert/strict";
import { eventually, fresh, type OriginClient, type Reply } from "../../tools/stack/index.ts";

const FANS_AT_ONCE = 8;
const MOST_LIKES = 200_000;
/** A like waits for 2.5 s at most. The rest is for a busy machine. */
const PROMPT_MS = 5_000;

/** New users who like one post, one call after another on several connections, until they are stopped. */
export class Fans {
  readonly post = fresh();
  /** In the order of their replies. */
  readonly acknowledged: string[] = [];
  /** Those who got an error or no reply. Their likes may or may not have been stored. */
  readonly inDoubt: string[] = [];
  readonly #loops: Promise<void>[];
  #isStopped = false;

  constructor(client: OriginClient) {
    this.#loops = Array.from({ length: FANS_AT_ONCE }, async () => {
      while (!this.#isStopped && this.acknowledged.length + this.inDoubt.length < MOST_LIKES) {
        const user = fresh();
        const reply = await client.like(this.post, user).catch(() => undefined);
        (reply?.status === 200 ? this.acknowledged : this.inDoubt).push(user);
        if (!reply)
          await eventually(async () => this.#isStopped || (await client.call("GET", "/readyz"))).catch(() => {});
      }
    });
  }

  async untilMore(count: number): Promise<void> {
    const wanted = this.acknowledged.length + count;
    await eventually(() => this.acknowledged.length >= wanted);
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    await Promise.all(this.#loops);
  }

  /** Every like in `due` is stored, nobody else's but a fan's is, and the count is that of the rows. */
  async assertKept(client: OriginClient, due: readonly string[] = this.acknowledged): Promise<void> {
    await client.drain();
    const likers = new Set(await client.likers(this.post));
    assert.deepEqual([...new Set(due).difference(likers)], [], "acknowledged, and lost");
    assert.deepEqual([...likers.difference(new Set([...this.acknowledged, ...this.inDoubt]))], []);
    await eventually(async () => assert.equal(await client.count(this.post), likers.size));
  }
}

/** The reply, which must be a 503 that came in good time and asks for a retry. */
export async function promptRefusal(send: () => Promise<Reply>): Promise<Reply> {
  const startedAt = performance.now();
  const reply = await send();
  const tookMs = performance.now() - startedAt;
  assert.equal(reply.status, 503, reply.text);
  assert.ok(reply.headers.has("retry-after"));
  assert.ok(tookMs < PROMPT_MS, `refused only after ${tookMs} ms`);
  return reply;
}
