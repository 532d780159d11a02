// The long tail: many subjects with a few likes each, read a page at a time.

import { deepStrictEqual } from "node:assert";
import { Failure, seededRandom, together } from "../../stack/index.ts";
import { type Sample, type Side, withGrowth } from "../method.ts";
import type { Rig } from "../rig.ts";
import { copyPosts } from "./copies.ts";
import { drain, waitForRoom } from "./likes.ts";
import { type Load, SLOT, wrk } from "./wrk.ts";

export const LIKES_PER_SUBJECT = 10;
export const FEED_SECONDS = 5;

const PAGE_SIZE = 30;
const MOST_PAGES = 10_000;
const USER_COUNT = 100_000;
/** Later subjects have the same likers as these, and ids that end in the same four digits. */
const ORIGINALS = 10_000;
const MOST_WARMING_PASSES = 5;
const SUBJECTS_PER_BATCH = 100;
const BATCHES_PER_BACKLOG_CHECK = 50;

/** The body of a batch read. */
export interface Page {
  ns: string;
  ids: string[];
  user: string;
}

export interface FeedSample extends Sample {
  mysqlQueries: number;
}

// Ids are of one width, so that all pages are of one length.
const subjectId = (subject: number): string => `post${`${subject}`.padStart(8, "0")}`;

function likersOf(subject: number): string[] {
  const userId = (user: number): string => `user${`${user % USER_COUNT}`.padStart(8, "0")}`;
  return Array.from({ length: LIKES_PER_SUBJECT }, (_, index) => userId((subject % ORIGINALS) * 7 + index * 1009));
}

/** Calls `store` with the likes of subjects `from` up to `to`, a batch at a time. */
export async function eachLikeBatch(
  from: number,
  to: number,
  store: (likes: { id: string; user: string }[], batch: number) => Promise<unknown>,
): Promise<void> {
  const likesOf = (subject: number) => likersOf(subject).map((user) => ({ id: subjectId(subject), user }));
  const storeBatch = async (batch: number): Promise<void> => {
    const first = from + batch * SUBJECTS_PER_BATCH;
    const length = Math.min(SUBJECTS_PER_BATCH, to - first);
    await store(Array.from({ length }, (_, index) => likesOf(first + index)).flat(), batch);
  };
  await together(Math.ceil((to - from) / SUBJECTS_PER_BATCH), storeBatch, 2);
}

async function checkStored({ site }: Rig, subjectCount: number): Promise<void> {
  deepStrictEqual(await site.sql("SELECT COUNT(*) AS likes FROM likes WHERE liked"), [
    { likes: subjectCount * LIKES_PER_SUBJECT },
  ]);
}

/** Likes subjects `from` up to `to` through the origin, and checks that MySQL has all up to `to`. */
async function likeFeed(rig: Rig, from: number, to: number): Promise<void> {
  const { site } = rig;
  await eachLikeBatch(from, to, async (likes, batch) => {
    if (batch % BATCHES_PER_BACKLOG_CHECK === 0) await waitForRoom(rig);
    const results = await site.client.batch(likes.map((like) => ({ ns: "posts", ...like, liked: true })));
    const refused = results.find((result) => "error" in result);
    if (refused) throw new Failure(`a like was refused: ${JSON.stringify(refused)}`);
  });
  await drain(site);
  await checkStored(rig, to);
}

/** Stores the likes of so many subjects: the originals through the origin, the rest as copies in MySQL and Redis. */
export async function seedFeed(rig: Rig, subjectCount: number): Promise<void> {
  if (rig.site.database === "sqlite") return likeFeed(rig, 0, subjectCount);
  await likeFeed(rig, 0, Math.min(subjectCount, ORIGINALS));
  const prefix = (_: unknown, copy: number): string => subjectId(copy * ORIGINALS).slice(0, -4);
  const [originals, ...copies] = Array.from({ length: Math.ceil(subjectCount / ORIGINALS) }, prefix);
  await copyPosts(rig, originals, copies);
  await checkStored(rig, subjectCount);
}

/** Pages drawn evenly from all subjects, up to three times over. Each viewer likes the first subject. */
export function feedPages(subjectCount: number): Page[] {
  const random = seededRandom(subjectCount);
  return Array.from({ length: Math.min(MOST_PAGES, (3 * subjectCount) / PAGE_SIZE) }, () => {
    const subjects = new Set<number>();
    while (subjects.size < PAGE_SIZE) subjects.add(Math.floor(random() * subjectCount));
    const [first] = subjects;
    return { ns: "posts", ids: [...subjects].map(subjectId), user: likersOf(first)[0] };
  });
}

async function checkPage({ site }: Rig, page: Page): Promise<void> {
  const { counts, liked } = (await site.client.service("/v1/batch/read", page)).json<Record<string, unknown>>();
  const byId = (value: (subject: number) => unknown): object =>
    Object.fromEntries(page.ids.map((id) => [id, value(Number(id.replace("post", "")))]));
  deepStrictEqual(
    counts,
    byId(() => LIKES_PER_SUBJECT),
  );
  deepStrictEqual(
    liked,
    byId((subject) => likersOf(subject).includes(page.user)),
  );
}

/** Warms Redis with passes over `pages`, and returns the side that reads them from the origin. */
export async function feedReader(rig: Rig, pages: Page[]): Promise<Side<FeedSample>> {
  const { origin, site } = rig;
  const values = pages.map((page) => JSON.stringify(page));
  const load: Load = { method: "POST", path: "/v1/batch/read", token: site.secrets.service, body: SLOT, values };
  const queries = (): Promise<number[]> =>
    Promise.all(["likes", "counts"].map((purpose) => site.client.metric("seawall_mysql_queries_total", { purpose })));
  const read = async (bounds: Partial<Load>): Promise<FeedSample> => {
    const [sample, [likes, counts]] = await withGrowth(queries, () => wrk(origin, { ...load, ...bounds }));
    await checkPage(rig, pages[0]);
    return { ...sample, mysqlQueries: likes + counts };
  };
  // A busy origin leaves some loading to the next reader.
  for (let pass = 0; pass < MOST_WARMING_PASSES; pass++) {
    if ((await read({ limit: values.length, connections: 4 })).mysqlQueries === 0) break;
  }
  return (seconds) => read({ seconds });
}
