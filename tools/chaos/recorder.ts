import { setTimeout as sleep } from "node:timers/promises";
import type { BatchResult, Client, LikeResult, OriginClient, Reply, Site, Tally } from "../stack/index.ts";
import { AMOUNTS, type Door, type Exchange, type Reaction, type Request, type Said } from "./history.ts";

export type Doors = { edge: Client } & Record<Exclude<Door, "edge">, OriginClient>;

/** After this, a write in SQL is given up, and may or may not have happened. */
const SQL_PATIENCE_MS = 3000;

/** The last member of Cache-Status is the cache that answered the client. */
const isMarkedStale = (reply?: Reply): boolean => /ttl=-\d+[^,]*$/.test(reply?.headers.get("cache-status") ?? "");
const bodyOf = <T>(reply?: Reply): T | undefined => (reply?.status === 200 ? reply.json<T>() : undefined);

/** Makes requests, and writes down how each one ended. */
export class Recorder {
  /** In the order in which they ended. */
  readonly requests: Request[] = [];
  /** An origin that is known to be away. Like a load balancer, the recorder sends its share to the other. */
  absent?: Door;
  readonly #doors: Doors;
  readonly #watched?: Site;
  readonly #began = performance.now();

  /** With `watched`, items are written to that site's own table. */
  constructor(doors: Doors, watched?: Site) {
    this.#watched = watched;
    this.#doors = doors;
  }

  now(): number {
    return performance.now() - this.#began;
  }

  async click(door: Door, id: string, user: string, said: Said): Promise<void> {
    const [exchange, reply] = await this.#send(door, id, (client) =>
      said === "nothing" || said === "up"
        ? client.like(id, user, said === "up")
        : client.react(id, user, { reaction: said, amount: AMOUNTS[said] }),
    );
    const result = bodyOf<LikeResult>(reply);
    const [count, reactions] = [result?.count ?? null, result?.reactions ?? undefined];
    this.requests.push({ kind: "click", ...exchange, user, said, count, reactions });
  }

  /** One service batch of likes, which is written down as a click for each. `door` must be an origin. */
  async likeAll(door: Door, likes: readonly { id: string; user: string }[]): Promise<void> {
    const ops = likes.map((like) => ({ ns: "posts", ...like, liked: true }));
    const send = (client: Client): Promise<Reply> => (client as OriginClient).service("/v1/batch/likes", { ops });
    const [exchange, reply] = await this.#send(door, "", send);
    const results = bodyOf<{ results: BatchResult[] }>(reply)?.results;
    for (const [index, like] of likes.entries()) {
      const result = results?.[index] ?? { error: exchange };
      const [status, count] = "error" in result ? [result.error.status, null] : [200, result.count];
      this.requests.push({ kind: "click", ...exchange, ...like, status, said: "up", count });
    }
  }

  async readOwn(door: Door, id: string, user: string): Promise<void> {
    const [exchange, reply] = await this.#send(door, id, (client) =>
      client.call("GET", `/v1/me/liked/posts?id=${id}`, { token: client.token(user) }),
    );
    const body = bodyOf<{ liked: Record<string, boolean>; mine?: Record<string, { reaction: Reaction }> }>(reply);
    const said = body && (body.liked[id] ? (body.mine?.[id].reaction ?? "up") : "nothing");
    this.requests.push({ kind: "own", ...exchange, user, said });
  }

  async readCount(door: Door, id: string): Promise<void> {
    const [exchange, reply] = await this.#send(door, id, (client) => client.call("GET", `/v1/counts/posts/${id}`));
    const { count, reactions } = bodyOf<Tally>(reply) ?? {};
    this.requests.push({ kind: "count", ...exchange, count, reactions, stale: isMarkedStale(reply) });
  }

  /** `door` must be an origin. */
  async writeItem(door: Door, id: string, revision: number): Promise<void> {
    if (this.#watched) return this.#writeRow(this.#watched, door, id, revision);
    const [method, body] = revision === 0 ? ["DELETE"] : ["PUT", { revision }];
    const [exchange] = await this.#send(door, id, (client) =>
      (client as OriginClient).admin(method, `/admin/items/posts/${id}`, body),
    );
    this.requests.push({ kind: "write", ...exchange, revision });
  }

  async #writeRow(site: Site, door: Door, id: string, revision: number): Promise<void> {
    const [start, sql] = [
      this.now(),
      revision === 0 ? "DELETE FROM pages WHERE id = ?" : "REPLACE pages VALUES (?, ?)",
    ];
    const written = site.sql(sql, [id, revision]).then(
      () => 200,
      () => 503,
    );
    const status = await Promise.race([written, sleep(SQL_PATIENCE_MS, 503, { ref: false })]);
    this.requests.push({ kind: "write", door, id, start, end: this.now(), status, revision });
  }

  async readItem(door: Door, id: string): Promise<void> {
    const [exchange, reply] = await this.#send(door, id, (client) => client.item(id));
    const revision = reply?.status === 404 ? 0 : bodyOf<{ revision: number }>(reply)?.revision;
    this.requests.push({ kind: "item", ...exchange, revision, stale: isMarkedStale(reply) });
  }

  async #send(wanted: Door, id: string, send: (client: Client) => Promise<Reply>): Promise<[Exchange, Reply?]> {
    const other = wanted === "origin-0" ? "origin-1" : "origin-0";
    const door = wanted === this.absent ? other : wanted;
    const start = this.now();
    const reply = await send(this.#doors[door]).catch(() => undefined);
    return [{ door, id, start, end: this.now(), status: reply?.status ?? 0 }, reply];
  }
}
