// P1, P2 and P5: what the stores hold once the traffic has stopped and the backlog is gone.

import { AMOUNTS, type History, REACTIONS, type Said } from "../history.ts";
import type { Member, Snapshot } from "../snapshot.ts";
import { itemRegister, likeRegister, type Likes } from "./register.ts";
import type { Violation } from "./violation.ts";

const likesIn = (rows: readonly { said: Said }[]): number => rows.filter((row) => row.said !== "nothing").length;
const laneKey = ({ id, lane }: { id: string; lane: number }): string => `lane ${lane} of ${id}`;

/** Each pair and each item ends in a state that its acknowledged and uncertain calls allow. */
export function* checkFinalState(history: History, likes: Likes, { rows, items }: Snapshot): Iterable<Violation> {
  const stored = Map.groupBy(rows, (row) => row.id);
  for (const id of new Set([...likes.keys(), ...stored.keys()])) {
    const byUser = Map.groupBy(stored.get(id) ?? [], (row) => row.user);
    for (const user of new Set([...(likes.get(id)?.keys() ?? []), ...byUser.keys()])) {
      const said = byUser.get(user)?.map((row) => row.said) ?? ["nothing" as const];
      if (said.length === 1 && likeRegister(likes, id, user).allows(said[0], Infinity, Infinity)) continue;
      yield { rule: "final state", detail: `in MySQL, ${user} says ${said.join(" and ")} of ${id}` };
    }
  }
  for (const [id, revision] of items) {
    if (itemRegister(history, id).allows(revision, Infinity, Infinity)) continue;
    yield { rule: "final state", detail: `MySQL has revision ${revision} of ${id}` };
  }
}

export function* checkCountRows({ rows, laneCounts, subjectCounts }: Snapshot): Iterable<Violation> {
  const counted = new Map([
    ...laneCounts.map((count): [string, number] => [laneKey(count), count.likes]),
    ...subjectCounts.map((count): [string, number] => [count.id, count.likes]),
  ]);
  const grouped = new Map([...Map.groupBy(rows, laneKey), ...Map.groupBy(rows, (row) => row.id)]);
  for (const key of new Set([...counted.keys(), ...grouped.keys()])) {
    const [count, likes] = [counted.get(key) ?? 0, likesIn(grouped.get(key) ?? [])];
    if (count !== likes) yield { rule: "counts equal rows", detail: `${key} counts ${count} and has ${likes} likes` };
  }
}

/** Redis has nothing that MySQL lacks, and a lane that it holds as loaded lacks nothing. */
export function* checkRedis({ rows, lanes }: Snapshot): Iterable<Violation> {
  const stored = Map.groupBy(rows, laneKey);
  for (const lane of lanes) {
    const key = laneKey(lane);
    const inMysql = new Map(stored.get(key)?.map((row) => [row.user, row]));
    const inRedis = new Map(lane.members.map((member) => [member.user, member]));
    for (const user of new Set([...inRedis.keys(), ...(lane.loaded ? inMysql.keys() : [])])) {
      const [member, row] = [inRedis.get(user), inMysql.get(user)];
      const isAhead = (member?.version ?? 0) > (row?.version ?? 0);
      const differs = member?.version !== row?.version || member?.said !== row?.said;
      if (!(lane.loaded ? differs : isAhead)) continue;
      yield { rule: "tiers agree", detail: `${user} in ${key} is ${state(member)} in Redis, ${state(row)} in MySQL` };
    }
    if (lane.likes !== likesIn(lane.members)) {
      const detail = `${key} counts ${lane.likes} in Redis and has ${likesIn(lane.members)} likes there`;
      yield { rule: "counts equal rows", detail };
    }
  }
}

function state(register?: Member): string {
  return register ? `${register.said} at ${register.version}` : "missing";
}

/** After uncertain calls the history allows several values, but every door must serve the one that MySQL has. */
export function* checkLastReads({ rows, items, lastReads }: Snapshot): Iterable<Violation> {
  for (const read of lastReads) {
    const own = rows.filter((row) => row.id === read.id);
    const names = read.kind === "count" && read.reactions ? REACTIONS : [];
    const amounts = names.map((name) => AMOUNTS[name] * own.filter((row) => row.said === name).length);
    const [served, stored] =
      read.kind === "count"
        ? [[read.count, ...names.map((name) => read.reactions?.[name])].join(), [likesIn(own), ...amounts].join()]
        : [read.revision, items.get(read.id)];
    if (served === stored) continue;
    yield { rule: "tiers agree", detail: `${read.door} ends with ${served} for ${read.id}, and MySQL with ${stored}` };
  }
}
