// What the Kafka tests share: sites that use the broker, likes that are remembered, and the check that all agree.

import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { scheduler } from "node:timers/promises";
import {
  eventually,
  eventuallyEqual,
  type Operation,
  type Origin,
  type OriginClient,
  type Process,
  seededRandom,
  type Servers,
  type Site,
  type SiteOptions,
  startSite,
  together,
} from "../../tools/stack/index.ts";

/** Long enough for a group to notice a dead member, on a busy machine. */
export const PATIENCE_MS = 180_000;
const BATCH = 1000;

export function kafkaReady(client: OriginClient): Promise<unknown> {
  return eventually(async () => typeof (await client.status()).kafka?.lag === "number", PATIENCE_MS);
}

/** Waits until the outboxes are empty and the group is `lag` events behind. */
export function parked(client: OriginClient, lag: number): Promise<void> {
  const read = async () => {
    const { outbox, kafka } = await client.status();
    return { outbox, lag: kafka?.lag };
  };
  return eventuallyEqual(read, { outbox: 0, lag }, PATIENCE_MS);
}

/** A site whose origins have reached the broker. It stops when the test ends. */
export async function startKafkaSite(t: TestContext, servers: Servers, options?: SiteOptions): Promise<Site> {
  const site = await startSite(servers, options);
  t.after(() => site.stop());
  await Promise.all(site.origins.map((origin) => kafkaReady(origin.client)));
  return site;
}

export function startConsumer(t: TestContext, origin: Origin, name = "consumer"): Promise<Process> {
  const consumer = origin.consumer(name);
  t.after(() => consumer.stop());
  return consumer.start();
}

export function users(count: number, prefix = "user"): string[] {
  return Array.from({ length: count }, (_, index) => `${prefix}${index}`);
}

/** Sends likes until each is acknowledged, and remembers who must like what. */
export class Ledger {
  readonly #site: Site;
  readonly #likers = new Map<string, Set<string>>();
  readonly #random = seededRandom(5);

  constructor(site: Site) {
    this.#site = site;
  }

  async like(id: string, names: readonly string[], liked = true, client = this.#site.client): Promise<void> {
    const ops = names.map((user) => ({ ns: "posts", id, user, liked }));
    const send = (index: number) => this.#send(ops.slice(index * BATCH, (index + 1) * BATCH), client);
    await together(Math.ceil(ops.length / BATCH), send, 2);
  }

  /** One batch of likes and unlikes, from a crowd so small that users change their minds. */
  churn(): Promise<void> {
    const pick = (count: number) => Math.floor(this.#random() * count);
    const first = pick(1000);
    const ops = Array.from({ length: 200 }, (_, index) => ({
      ns: "posts",
      id: `post${pick(3)}`,
      user: `user${first + index}`,
      liked: pick(3) > 0,
    }));
    return this.#send(ops, this.#site.client);
  }

  /** Keeps likes flowing before, during and after `work`. */
  async during(work: () => Promise<unknown>): Promise<void> {
    const done = new AbortController();
    const traffic = async () => {
      while (!done.signal.aborted) await this.churn().then(() => scheduler.wait(50));
      await this.churn();
    };
    await this.churn();
    await Promise.all([traffic(), work().finally(() => done.abort())]);
  }

  async #send(ops: Operation[], client: OriginClient): Promise<void> {
    let left = ops;
    await eventually(async () => {
      const results = await client.batch(left);
      left = left.filter((_, index) => "error" in results[index]);
      return left.length === 0;
    }, PATIENCE_MS);
    for (const { id, user, liked } of ops) {
      const likers = this.#likers.get(id) ?? new Set();
      this.#likers.set(id, likers);
      if (liked) likers.add(user);
      else likers.delete(user);
    }
  }

  /** MySQL's rows and count rows hold exactly the acknowledged likes. */
  async checkDatabase(): Promise<void> {
    for (const [id, likers] of this.#likers) {
      const rows = await this.#site.sql<{ user: string }>("SELECT user FROM likes WHERE liked AND id=?", [id]);
      assert.equal(rows.length, likers.size, id);
      assert.ok(rows.every((row) => likers.has(row.user)));
      const sums = "SELECT total, (SELECT SUM(likes) FROM lane_counts WHERE id=?) AS lanes FROM subjects WHERE id=?";
      assert.deepEqual(await this.#site.sql(sums, [id, id]), [{ total: likers.size, lanes: likers.size }]);
    }
  }

  /** Once the backlog is 0, MySQL is exact, the served counts follow, and the reconciler finds nothing. */
  async check(client = this.#site.client): Promise<void> {
    await client.drain(PATIENCE_MS);
    await this.checkDatabase();
    for (const [id, likers] of this.#likers) await eventuallyEqual(() => client.count(id), likers.size);
    const origin = this.#site.origins.find((each) => each.client === client);
    const { stdout, stderr } = await origin!.cli("reconcile", "--all", "--dry-run");
    assert.match(stdout, /would repair 0\./, stderr);
  }
}
