// The ways in which the benchmarks send likes, and the check that follows each.

import { eventually, eventuallyEqual, Failure, fresh, userToken } from "../../stack/index.ts";
import { medians, type Sample } from "../method.ts";
import type { Rig } from "../rig.ts";
import { type Load, type LoadSample, SLOT, type Target, wrk } from "./wrk.ts";

export const BURST_SECONDS = 3;

export const BATCH_SIZE = 256;
const DRAIN_MS = 10 * 60_000;
/** Enough to keep the relay busy, and far below the origin's `outbox_limit`. */
const MOST_BACKLOG = 500_000;

/** What MySQL has once the relay is through. */
export async function storedLikes(site: Rig["site"], subject: string): Promise<number> {
  await drain(site);
  const [{ stored }] = await site.sql<{ stored: number }>(
    "SELECT COUNT(*) AS `stored` FROM likes WHERE ns = 'posts' AND id = ? AND liked",
    [subject],
  );
  return stored;
}

/** Throws unless MySQL and the served count have exactly `acknowledged` likes. */
export async function checkLikes({ site }: Rig, subject: string, acknowledged: number): Promise<void> {
  const stored = await storedLikes(site, subject);
  if (stored !== acknowledged) throw new Failure(`${acknowledged} likes were acknowledged, but MySQL has ${stored}`);
  await eventuallyEqual(() => site.client.count(subject), acknowledged);
}

export function drain(site: Rig["site"]): Promise<void> {
  return site.client.drain(DRAIN_MS);
}

/** Holds a long load back while MySQL is far behind. A full outbox would refuse likes. */
export async function waitForRoom({ site }: Rig): Promise<void> {
  await eventually(async () => ((await site.client.backlog()) ?? Infinity) < MOST_BACKLOG, DRAIN_MS);
}

/** Batches of `size` likes of `subject`, each by a new user. */
export function batchLoad({ site }: Rig, subject: string, size: number): Load {
  const user = (index: number): string => `u${`${index}`.padStart(3, "0")}${SLOT}`;
  const ops = Array.from({ length: size }, (_, index) => ({
    ns: "posts",
    id: subject,
    user: user(index),
    liked: true,
  }));
  return { method: "POST", path: "/v1/batch/likes", token: site.secrets.service, body: JSON.stringify({ ops }) };
}

/** One post, liked by ever new users in batches. */
export class ViralPost {
  readonly #rig: Rig;
  readonly subject = fresh();
  #batches = 0;

  constructor(rig: Rig) {
    this.#rig = rig;
  }

  get likes(): number {
    return this.#batches * BATCH_SIZE;
  }

  /** Sends as fast as the origin answers, but not past `mostLikes` in all. The rate is in likes a second. */
  async burst(seconds: number, mostLikes = Number.MAX_SAFE_INTEGER): Promise<Sample> {
    const sample = await wrk(this.#rig.origin, {
      ...batchLoad(this.#rig, this.subject, BATCH_SIZE),
      firstSerial: this.#batches,
      limit: Math.ceil(mostLikes / BATCH_SIZE) - this.#batches,
      seconds,
    });
    this.#batches += sample.requests;
    return { ...sample, rate: sample.rate * BATCH_SIZE };
  }

  /** A burst, after which MySQL must have every like. */
  async checkedBurst(seconds: number): Promise<Sample> {
    const sample = await this.burst(seconds);
    await this.check();
    return sample;
  }

  /** Sends bursts until either bound is reached, then waits for MySQL. The rate is in committed rows a second. */
  async sustain(seconds: number, mostLikes = Number.MAX_SAFE_INTEGER): Promise<Sample> {
    const [startedMs, likesBefore] = [performance.now(), this.likes];
    const elapsedSeconds = (): number => (performance.now() - startedMs) / 1000;
    const bursts: Sample[] = [];
    do {
      bursts.push(await this.burst(Math.min(BURST_SECONDS, seconds), mostLikes));
      await waitForRoom(this.#rig);
    } while (elapsedSeconds() < seconds && this.likes < mostLikes);
    await drain(this.#rig.site);
    const rate = (this.likes - likesBefore) / elapsedSeconds();
    return { ...medians(bursts), rate, memoryBytes: bursts[bursts.length - 1].memoryBytes };
  }

  check(): Promise<void> {
    return checkLikes(this.#rig, this.subject, this.likes);
  }
}

/** Likes of `subject`, each by a new user with a token of their own. The run ends early if it passes `mostRate`. */
export function signedLikeLoad({ site }: Rig, subject: string, seconds: number, mostRate: number): Load {
  const crowd = fresh().slice(0, 6);
  const limit = seconds * mostRate;
  const values = Array.from({ length: limit }, (_, index) => userToken(`${crowd}${index}`, site.secrets.jwt));
  return { method: "PUT", path: `/v1/likes/posts/${subject}`, token: SLOT, values, limit, seconds, connections: 256 };
}

/** Sends signed likes of a new post to the edge or the origin, and checks MySQL afterwards. */
export async function sendSignedLikes(rig: Rig, door: Target, seconds: number, mostRate: number): Promise<LoadSample> {
  const subject = fresh();
  const sample = await wrk(door, signedLikeLoad(rig, subject, seconds, mostRate));
  await checkLikes(rig, subject, sample.requests);
  return sample;
}
