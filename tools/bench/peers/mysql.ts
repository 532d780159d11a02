// Peers that use MySQL alone: the same server as the origin's, with the same durability.

import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { format } from "mysql2";
import { attempt, Failure, fresh, HOST } from "../../stack/index.ts";
import { eachLikeBatch, type Page } from "../load/feed.ts";
import { sqlLoad } from "../load/sql.ts";
import { type Side, sizedByRate } from "../method.ts";
import type { Rig } from "../rig.ts";
import { peerFile } from "./files.ts";

const BULK_ROWS = 2000;
const BULK_CONNECTIONS = 4;
const CONNECTIONS = 64;
/** The rate on one hot row settles at once, and a longer run would show nothing more. */
const HOT_ROW_MOST_SECONDS = 10;
const LATENCY_SECONDS = 1;

const UPSERT = "INSERT INTO peer_likes (id, user) VALUES ? ON DUPLICATE KEY UPDATE liked = TRUE";
const ADD_ONE = "INSERT INTO peer_counts VALUES (?, 1) ON DUPLICATE KEY UPDATE likes = likes + 1";
const COUNT_ALL = "INSERT INTO peer_counts SELECT id, COUNT(*) FROM peer_likes GROUP BY id";
const READ_COUNTS = "SELECT id, likes FROM peer_counts WHERE id IN (?)";
const READ_LIKED = "SELECT id FROM peer_likes WHERE user = ? AND liked AND id IN (?)";

function randomUsers(count: number): string[] {
  return (
    randomBytes(6 * count)
      .toString("hex")
      .match(/.{12}/g) ?? []
  );
}

export async function createPeerTables({ mysql, site }: Rig): Promise<void> {
  // A site on SQLite has made no database here.
  await mysql.sql(`CREATE DATABASE IF NOT EXISTS ${site.name}; USE ${site.name}; ${peerFile("tables.sql")}`);
}

/** Sorted upserts of many rows, with no count to keep. The rate is in rows a second. */
export function bulkUpserts(rig: Rig): Side {
  return async (seconds) => {
    const subject = fresh();
    const rows = (): string[][] =>
      randomUsers(BULK_ROWS)
        .toSorted()
        .map((user) => [subject, user]);
    const sample = await sqlLoad(rig, BULK_CONNECTIONS, seconds, (connection) => connection.query(UPSERT, [rows()]));
    return { ...sample, rate: sample.rate * BULK_ROWS };
  };
}

/** A transaction per like, sent in one round trip, which also adds to the post's count row. */
export function transactionPerLike(rig: Rig): Side {
  return async (seconds) => {
    const subject = fresh();
    return sqlLoad(rig, CONNECTIONS, Math.min(seconds, HOT_ROW_MOST_SECONDS), (connection) =>
      connection.query(`BEGIN; ${UPSERT}; ${ADD_ONE}; COMMIT`, [[[subject, ...randomUsers(1)]], subject]),
    );
  };
}

/** Stores the feed's likes, and returns the side that reads `pages`: two queries in one round trip. */
export async function feedQueries(rig: Rig, subjectCount: number, pages: Page[]): Promise<Side> {
  const { mysql, site, place } = rig;
  await eachLikeBatch(0, subjectCount, (likes) =>
    mysql.sql(UPSERT, [likes.map(({ id, user }) => [id, user])], site.name),
  );
  await mysql.sql(`${COUNT_ALL}; ANALYZE TABLE peer_likes, peer_counts`, [], site.name);
  const queries = pages.map(({ ids, user }) => format(`${READ_COUNTS}; ${READ_LIKED}`, [ids, user, ids]));
  const file = join(place.folder, "pages.sql");
  writeFileSync(file, queries.join("\n"));
  const login = ["--no-defaults", `--host=${HOST}`, `--port=${mysql.port}`, "--user=root", "--ssl-mode=DISABLED"];
  const work = [`--create-schema=${site.name}`, "--no-drop", `--query=${file}`, `--concurrency=${CONNECTIONS}`];

  // A JavaScript client would take processor time from MySQL, so the rate comes from mysqlslap.
  // That reports no percentiles, so a short run of the JavaScript client gives those.
  return sizedByRate(2000, async (wanted) => {
    const count = Math.ceil(wanted / CONNECTIONS) * CONNECTIONS;
    const { stdout, stderr } = await attempt(["mysqlslap", ...login, ...work, `--number-of-queries=${count}`]);
    const seconds = Number(/Average number of seconds.*: ([\d.]+)/.exec(stdout)?.[1]);
    if (stderr || !seconds) throw new Failure(`mysqlslap failed: ${stderr}`);
    let next = 0;
    const sample = await sqlLoad(rig, CONNECTIONS, LATENCY_SECONDS, (connection) =>
      connection.query({ sql: queries[next++ % queries.length], typeCast: false, rowsAsArray: true }),
    );
    return { ...sample, rate: count / seconds };
  });
}
