// What a run saw. Times are milliseconds since the run began, by one monotonic clock.

/** Where a request went in. */
export type Door = "edge" | "origin-0" | "origin-1";

export interface Span {
  start: number;
  end: number;
}

export interface Exchange extends Span {
  door: Door;
  id: string;
  /** 0 if no reply came. */
  status: number;
}

/** The reactions of a run that has them, each with the one amount that it is given with. The first is the default. */
export const AMOUNTS = { up: 1, down: 1, clap: 5 } as const;
export type Reaction = keyof typeof AMOUNTS;
export const REACTIONS = Object.keys(AMOUNTS) as Reaction[];

/** What a user says of a subject. A plain like is "up". */
export type Said = Reaction | "nothing";

/** A like or an unlike. Its `count` is null when an outage hid it, and when it failed. */
export interface Click extends Exchange {
  kind: "click";
  user: string;
  said: Said;
  count: number | null;
  reactions?: Record<string, number>;
}

export interface OwnRead extends Exchange {
  kind: "own";
  user: string;
  said?: Said;
}

export interface CountRead extends Exchange {
  kind: "count";
  count?: number;
  reactions?: Record<string, number>;
  stale: boolean;
}

/** Every write of an item has a revision of its own, except that 0 stands for no item. */
export interface ItemWrite extends Exchange {
  kind: "write";
  revision: number;
}

export interface ItemRead extends Exchange {
  kind: "item";
  revision?: number;
  stale: boolean;
}

export type Request = Click | OwnRead | CountRead | ItemWrite | ItemRead;

/** What the promises allow during a fault. Everything else must hold throughout. */
export interface Allowances {
  /** P3: some of Redis or MySQL is out of reach, so a user's own likes may lag. */
  outage?: boolean;
  /** P5: no like can be made safe, so likes may get 503. */
  refusals?: boolean;
  /** P2: Redis's primaries and replicas die together, so what they had not written to disk is gone. */
  losesUnsynced?: boolean;
  /** P3: how far an origin's clock is off. */
  skewMs?: number;
  /** The origin that is itself dead or frozen. */
  absent?: Door;
}

/** One fault, from when it struck until its cause was removed. */
export interface Episode extends Span, Allowances {
  fault: string;
  /** When everything was normal again; Infinity if it never was. */
  recovered: number;
}

export interface History {
  /** Who liked each subject before the run. */
  likersBefore: ReadonlyMap<string, readonly string[]>;
  requests: Request[];
  episodes: Episode[];
  /** In a heavy run, the long-tail likes that were sent on top of the usual traffic. */
  heavyLikesPerSecond?: number;
}

export function isServed({ kind, status }: Request): boolean {
  return status === 200 || status === 204 || (status === 404 && kind === "item");
}

export function isStale(request: Request): boolean {
  return "stale" in request && request.stale;
}

export function ofKind<K extends Request["kind"]>(history: History, kind: K): Extract<Request, { kind: K }>[] {
  return history.requests.filter((request): request is Extract<Request, { kind: K }> => request.kind === kind);
}

export function overlaps(span: Span, start: number, end: number): boolean {
  return span.start <= end && span.end >= start;
}

/** Leaves out the requests sent straight to an origin that was away, which say nothing about Seawall. */
export function answerable({ requests, episodes }: History): Request[] {
  const metAbsence = (request: Request): boolean =>
    episodes.some(({ absent, start, recovered }) => absent === request.door && overlaps(request, start, recovered));
  return requests.filter((request) => !metAbsence(request));
}
