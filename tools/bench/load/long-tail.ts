// Likes that are spread over many subjects, as a real site's are.

import { eventuallyEqual, Failure, fresh, seededRandom } from "../../stack/index.ts";
import type { Sample } from "../method.ts";
import type { Rig } from "../rig.ts";
import { zipf } from "./items.ts";
import { BATCH_SIZE, drain } from "./likes.ts";
import { SLOT, wrk } from "./wrk.ts";

/** More would only wait for their slices to be loaded, and then be refused. */
const CONNECTIONS = 8;

/** Sends `likes` likes by new users, over new subjects by Zipf's law. The rate is in committed rows a second. */
export async function commitZipfLikes({ site, origin }: Rig, subjects: number, likes: number): Promise<Sample> {
  const [prefix, drawRank] = [fresh().slice(0, 9), zipf(subjects, seededRandom(1))];
  const batches = Math.ceil(likes / BATCH_SIZE);
  let [serial, topLikes] = [0, 0];
  const operation = () => {
    const rank = drawRank();
    topLikes += Number(rank === 0);
    // The bodies must all be of one length.
    const [id, user] = [rank, serial++].map((number) => `${prefix}${`${number}`.padStart(7, "0")}`);
    return { ns: "posts", id, user, liked: true };
  };
  const values = Array.from({ length: batches }, () =>
    JSON.stringify({ ops: Array.from({ length: BATCH_SIZE }, operation) }),
  );

  await drain(site);
  const sample = await wrk(origin, {
    method: "POST",
    path: "/v1/batch/likes",
    token: site.secrets.service,
    body: SLOT,
    values,
    limit: batches,
    connections: CONNECTIONS,
  });
  await drain(site);
  const rate = (1000 * serial) / (Date.now() - sample.startedMs);

  const [{ stored }] = await site.sql<{ stored: number }>(
    "SELECT COUNT(*) AS `stored` FROM likes WHERE ns = 'posts' AND id LIKE ? AND liked",
    [`${prefix}%`],
  );
  if (stored !== serial) throw new Failure(`${serial} likes were sent, but MySQL has ${stored}`);
  await eventuallyEqual(() => site.client.count(`${prefix}0000000`), topLikes);
  return { ...sample, rate };
}
