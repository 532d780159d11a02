import { setTimeout as sleep } from "node:timers/promises";
import { call, type CallOptions, type Reply } from "./http.ts";
import { type Secrets, userToken } from "./secrets.ts";
import { eventually, eventuallyEqual } from "./wait.ts";

const escape = encodeURIComponent;
const STATUS_EVERY_MS = 500;

/** What a like says in a namespace with reactions. */
export interface Reaction {
  reaction?: string;
  amount?: number;
}

export interface Operation extends Reaction {
  ns: string;
  id: string;
  user: string;
  visitor?: boolean;
  liked: boolean;
}

export interface Tally {
  count: number;
  reactions?: Record<string, number>;
  score?: number;
}

export interface LikeResult extends Reaction {
  reactions?: Record<string, number> | null;
  liked: boolean;
  changed: boolean | null;
  count: number | null;
}

export type BatchResult = LikeResult | { error: { status: number; detail: string } };

/** One entry of the change feed. */
export interface Change extends Partial<Operation> {
  kind: "like" | "base" | "alias" | "ban" | "erase";
  version: number;
  via: string;
  region: string | null;
  committed_at: string;
  at?: string;
  was_liked?: boolean;
  count?: number;
  into?: string;
  banned?: boolean;
}

export interface FollowerStatus {
  kind: "webhook" | "kafka" | "region";
  name: string;
  address: string;
  region: string | null;
  lag_ms: number | null;
  failing: boolean;
  last_error: string | null;
  missed_at: string | null;
  needs_rebuild: boolean;
}

interface LikersPage {
  likers: { user: string }[];
  next: string | null;
}

/** The public API, at the edge or at an origin. The namespace is `posts` unless one is given. */
export class Client {
  readonly url: string;
  readonly secrets: Secrets;

  constructor(url: string, secrets: Secrets) {
    this.url = url;
    this.secrets = secrets;
  }

  token(user: string): string {
    return userToken(user, this.secrets.jwt);
  }

  call(method: string, path: string, options?: CallOptions): Promise<Reply> {
    return call(method, this.url + path, options);
  }

  like(id: string, user: string, liked = true, ns = "posts"): Promise<Reply> {
    return this.call(liked ? "PUT" : "DELETE", `/v1/likes/${ns}/${escape(id)}`, { token: this.token(user) });
  }

  react(id: string, user: string, said: Reaction, ns = "posts"): Promise<Reply> {
    const query = new URLSearchParams(Object.entries(said));
    return this.call("PUT", `/v1/likes/${ns}/${escape(id)}?${query}`, { token: this.token(user) });
  }

  async tally(id: string, ns = "posts"): Promise<Tally> {
    return (await this.call("GET", `/v1/counts/${ns}/${escape(id)}`)).json();
  }

  async count(id: string, ns = "posts"): Promise<number> {
    return (await this.tally(id, ns)).count;
  }

  async liked(id: string, user: string, ns = "posts"): Promise<boolean> {
    const reply = await this.call("GET", `/v1/me/liked/${ns}?id=${escape(id)}`, { token: this.token(user) });
    return reply.json<{ liked: Record<string, boolean> }>().liked[id];
  }

  item(id: string, ns = "posts"): Promise<Reply> {
    return this.call("GET", `/v1/items/${ns}/${escape(id)}`);
  }
}

/** The parts of `/admin/status` that tests wait on. */
export interface Status {
  ledger: "mysql" | "sqlite";
  live_tier: "redis" | "none";
  backlog: number | null;
  oldest_ms: number | null;
  outbox: number | null;
  repairs: number | null;
  jobs: number | null;
  /** Missing in an origin of format 1. */
  set_aside?: number | null;
  lanes_down: number;
  mysql: { up: boolean };
  redis: { address: string; up: boolean; lanes: number; replicas: number }[];
  kafka?: { address: string; up: boolean; lag: number | null; dead_letters: number | null };
  changes?: { region: string | null; followers: FollowerStatus[] };
  sources: Record<string, { watch?: { lag_ms: number | null; last_flush: string | null; trouble: string | null } }>;
  audit: { checked: number; stale: number } | null;
  last_reconcile: { checked: number; repaired: number } | null;
}

/** An origin's public, service and admin APIs. */
export class OriginClient extends Client {
  readonly adminUrl: string;

  constructor(url: string, adminUrl: string, secrets: Secrets) {
    super(url, secrets);
    this.adminUrl = adminUrl;
  }

  /** POSTs to a service route, such as `/v1/batch/read`. */
  service(path: string, body: unknown): Promise<Reply> {
    return this.call("POST", path, { token: this.secrets.service, body });
  }

  async batch(ops: readonly Operation[]): Promise<BatchResult[]> {
    return (await this.service("/v1/batch/likes", { ops })).json<{ results: BatchResult[] }>().results;
  }

  /** One batch in which each of `users` likes, or unlikes, one subject. */
  likeAll(id: string, users: readonly string[], liked = true, ns = "posts"): Promise<BatchResult[]> {
    return this.batch(users.map((user) => ({ ns, id, user, liked })));
  }

  changes(parameters: Record<string, string> = {}): Promise<Reply> {
    return this.call("GET", `/v1/changes?${new URLSearchParams(parameters)}`, { token: this.secrets.service });
  }

  /** Calls a path on the admin port, such as `/admin/status`. */
  admin(method: string, path: string, body?: unknown): Promise<Reply> {
    return call(method, this.adminUrl + path, { token: this.secrets.admin, body });
  }

  /** Makes a moderation call, and returns its job's id. */
  async startJob(method: string, path: string, body?: unknown): Promise<string> {
    return JSON.parse((await this.admin(method, path, body)).ok().text).job;
  }

  async job(id: string): Promise<{ state: string; done: number }> {
    return (await this.admin("GET", `/admin/jobs/${id}`)).json();
  }

  /** Waits until a job is done, and returns how many rows it has moved or removed. */
  async finished(id: string, timeoutMs = 60_000): Promise<number> {
    await eventuallyEqual(async () => (await this.job(id)).state, "done", timeoutMs);
    return (await this.job(id)).done;
  }

  async putItem(id: string, body: unknown, ns = "posts"): Promise<void> {
    (await this.admin("PUT", `/admin/items/${ns}/${escape(id)}`, body)).ok();
  }

  async status(): Promise<Status> {
    return (await this.admin("GET", "/admin/status")).json();
  }

  async backlog(): Promise<number | null> {
    return (await this.status()).backlog;
  }

  /** For measurements. A status asks every lane, so asking for it as often as a test does would show in the figures. */
  async untilStatus(check: (status: Status) => boolean, timeoutMs: number): Promise<void> {
    await eventually(async () => check(await this.status()) || sleep(STATUS_EVERY_MS, false), timeoutMs);
  }

  /** Waits until MySQL holds every accepted operation, and only so many rows are left set aside. */
  drain(timeoutMs = 60_000, setAside = 0): Promise<void> {
    const waiting = ({ backlog, set_aside = 0 }: Status): object => ({ backlog, setAside: set_aside });
    return eventuallyEqual(async () => waiting(await this.status()), { backlog: 0, setAside }, timeoutMs);
  }

  /** All who like a subject according to MySQL, sorted. */
  async likers(id: string, ns = "posts"): Promise<string[]> {
    const users: string[] = [];
    for (let cursor = ""; ;) {
      const reply = await this.admin("GET", `/admin/likers/${ns}/${escape(id)}?limit=1000${cursor}`);
      const page = reply.json<LikersPage>();
      users.push(...page.likers.map((liker) => liker.user));
      if (page.next === null) return users.toSorted();
      cursor = `&cursor=${escape(page.next)}`;
    }
  }

  /** The sum of a Prometheus metric over its series that have all of `labels`; 0 if there are none. */
  async metric(name: string, labels: Record<string, string> = {}): Promise<number> {
    const wanted = Object.entries(labels).map(([label, value]) => `${label}="${value}"`);
    const { text } = (await this.admin("GET", "/metrics")).ok();
    return [...text.matchAll(/^(\w+)(\{.*\})? (\S+)$/gm)]
      .filter(([, series, pairs = ""]) => series === name && wanted.every((pair) => pairs.includes(pair)))
      .reduce((sum, match) => sum + Number(match[3]), 0);
  }
}
