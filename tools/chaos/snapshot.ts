// What the stores hold after a run, read without any of Seawall's code.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Site } from "../stack/index.ts";
import { type CountRead, type ItemRead, REACTIONS, type Said } from "./history.ts";
import { ITEMS } from "./workload.ts";

const DUMP = readFileSync(join(import.meta.dirname, "dump.lua"), "utf8");
const SLOTS_PER_LANE = 1024;
const STAMP_DIGITS = 16;

export interface Member {
  user: string;
  said: Said;
  version: number;
}

/** One lane of one subject, in Redis. */
export interface ResidentLane {
  id: string;
  lane: number;
  loaded: boolean;
  likes: number;
  members: Member[];
}

export interface Snapshot {
  rows: (Member & { id: string; lane: number })[];
  laneCounts: { id: string; lane: number; likes: number }[];
  subjectCounts: { id: string; likes: number }[];
  /** The revision of each item. */
  items: Map<string, number>;
  lanes: ResidentLane[];
  /** Of everything at every door, once the bounds had passed. */
  lastReads: (CountRead | ItemRead)[];
}

/** A register is twice its version, plus 1 for an unlike. Then may come reaction * 256 + amount - 1, and a zero. */
function toMember(user: string, register: string): Member {
  const [stamp, value] = [Number(register.slice(0, STAMP_DIGITS)), Number(register.slice(STAMP_DIGITS, -1))];
  return { user, said: stamp % 2 === 0 ? REACTIONS[value >> 8] : "nothing", version: Math.floor(stamp / 2) };
}

export async function readRedis(site: Site): Promise<ResidentLane[]> {
  const hashes = await site.servers.redis.onPrimaries<[string, number, string[]][]>("EVAL", DUMP, 0, site.name);
  const lanes = new Map<string, ResidentLane>();
  for (const [key, slot, flat] of hashes.flat()) {
    const [kind, , id] = key.split(":").slice(3);
    const lane = Math.floor(slot / SLOTS_PER_LANE);
    const found = lanes.get(`${lane} ${id}`) ?? { id, lane, loaded: false, likes: 0, members: [] };
    lanes.set(`${lane} ${id}`, found);
    for (let index = 0; index < flat.length; index += 2) {
      const [field, value] = [flat[index], Number(flat[index + 1])];
      if (kind !== "h" || index >= 4) found.members.push(toMember(field, flat[index + 1]));
      else if (field === "loaded") found.loaded = value === 1;
      else if (field === "likes") found.likes = value;
    }
  }
  return [...lanes.values()];
}

export async function readMysql(site: Site, isWatched: boolean): Promise<Omit<Snapshot, "lanes" | "lastReads">> {
  const rows = await site.sql<Snapshot["rows"][number] & { liked: number; reaction: number | null }>(
    "SELECT id, lane, user, liked, reaction, version FROM likes",
  );
  const stored = await site.sql<{ id: string; body?: string; revision: number }>(
    isWatched ? "SELECT id, revision FROM pages" : "SELECT id, body FROM items",
  );
  const revisions = new Map<string, number>(
    stored.map((row) => [row.id, (row.body ? JSON.parse(row.body) : row).revision]),
  );
  return {
    rows: rows.map((row) => ({ ...row, said: row.liked ? REACTIONS[row.reaction ?? 0] : "nothing" })),
    laneCounts: await site.sql("SELECT id, lane, likes FROM lane_counts"),
    subjectCounts: await site.sql("SELECT id, likes FROM subjects"),
    items: new Map(ITEMS.map((id) => [id, revisions.get(id) ?? 0])),
  };
}
