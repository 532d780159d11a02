// P3 and P4: what readers were told.

import { type Click, type CountRead, type History, isStale, ofKind, overlaps } from "../history.ts";
import { countBounds } from "./crowd.ts";
import { itemRegister, likeRegister, type Likes } from "./register.ts";
import { type Violation, violatedBy } from "./violation.ts";

const COUNT_BOUND_MS = 2000;
/** 3 s, and the default `source_lag`. */
export const ITEM_BOUND_MS = 3500;

/** Outside an outage, a user sees their last acknowledged click at once. */
export function* checkOwnLikes(history: History, likes: Likes): Iterable<Violation> {
  for (const read of ofKind(history, "own")) {
    const { id, user, liked, start, end } = read;
    const mayLag = history.episodes.some((each) => each.outage && overlaps(read, each.start, each.recovered));
    if (liked === undefined || likeRegister(likes, id, user).allows(liked, mayLag ? -Infinity : start, end)) continue;
    yield violatedBy(read, "own likes", `told ${user} that they ${liked ? "like" : "do not like"} ${id}`);
  }
}

/** A count, also one in a like's reply, is at most 2 s old. One that is marked stale must still have been true once. */
export function* checkCounts(history: History, likes: Likes): Iterable<Violation> {
  const replies: (CountRead | Click)[] = [...ofKind(history, "count"), ...ofKind(history, "click")];
  for (const [id, repliesOfId] of Map.groupBy(replies, (reply) => reply.id)) {
    const boundsFrom = countBounds([...(likes.get(id)?.values() ?? [])]);
    for (const reply of repliesOfId) {
      const { count, start, end } = reply;
      if (typeof count !== "number") continue;
      const [least, most] = boundsFrom(isStale(reply) ? -Infinity : start - COUNT_BOUND_MS, end);
      if (count >= least && count <= most) continue;
      const told = reply.kind === "click" ? "a like's count" : isStale(reply) ? "a stale count" : "a fresh count";
      yield violatedBy(reply, "fresh counts", `gave ${count} as ${told} of ${id}, which had ${least} to ${most}`);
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
