// P3 and P4: what readers were told.

import { AMOUNTS, type Click, type CountRead, type History, isStale, ofKind, overlaps, REACTIONS } from "../history.ts";
import { countBounds } from "./crowd.ts";
import { itemRegister, likeRegister, type Likes } from "./register.ts";
import { type Violation, violatedBy } from "./violation.ts";

const COUNT_BOUND_MS = 2000;
/** 3 s, and the default `source_lag`. */
export const ITEM_BOUND_MS = 3500;

/** Outside an outage, a user sees their last acknowledged click at once. */
export function* checkOwnLikes(history: History, likes: Likes): Iterable<Violation> {
  for (const read of ofKind(history, "own")) {
    const { id, user, said, start, end } = read;
    const mayLag = history.episodes.some((each) => each.outage && overlaps(read, each.start, each.recovered));
    if (said === undefined || likeRegister(likes, id, user).allows(said, mayLag ? -Infinity : start, end)) continue;
    yield violatedBy(read, "own likes", `told ${user} that they say ${said} of ${id}`);
  }
}

/** A count, also one in a like's reply, is at most 2 s old. One that is marked stale must still have been true once. */
export function* checkCounts(history: History, likes: Likes): Iterable<Violation> {
  const replies: (CountRead | Click)[] = [...ofKind(history, "count"), ...ofKind(history, "click")];
  for (const [id, repliesOfId] of Map.groupBy(replies, (reply) => reply.id)) {
    const registers = [...(likes.get(id)?.values() ?? [])];
    const ofAll = countBounds(registers, (said) => said !== "nothing");
    const ofEach = REACTIONS.map((reaction) => countBounds(registers, (said) => said === reaction));
    for (const reply of repliesOfId) {
      const { count, reactions, start, end } = reply;
      if (typeof count !== "number") continue;
      const users = reactions ? REACTIONS.map((reaction) => reactions[reaction] / AMOUNTS[reaction]) : [];
      const told = reply.kind === "click" ? "a like's count" : isStale(reply) ? "a stale count" : "a fresh count";
      for (const [index, number] of [count, ...users].entries()) {
        const [least, most] = [ofAll, ...ofEach][index](isStale(reply) ? -Infinity : start - COUNT_BOUND_MS, end);
        if (number >= least && number <= most) continue;
        const of = index > 0 ? `${REACTIONS[index - 1]} on ${id}` : id;
        yield violatedBy(reply, "fresh counts", `gave ${number} as ${told} of ${of}, which had ${least} to ${most}`);
      }
      if (reactions && users.reduce((sum, each) => sum + each) !== count) {
        yield violatedBy(reply, "one reaction", `gave ${JSON.stringify(reactions)} for the ${count} users of ${id}`);
      }
    }
  }
}

export function* checkItems(history: History): Iterable<Violation> {
  for (const [id, reads] of Map.groupBy(ofKind(history, "item"), (read) => read.id)) {
    const register = itemRegister(history, id);
    for (const read of reads) {
      const { revision, stale, start, end } = read;
      if (revision === undefined || register.allows(revision, stale ? -Infinity : start - ITEM_BOUND_MS, end)) continue;
      yield violatedBy(read, "fresh items", `gave revision ${revision} of ${id} as ${stale ? "stale" : "fresh"}`);
    }
  }
}
