import type { History } from "../history.ts";
import type { Snapshot } from "../snapshot.ts";
import { checkCounts, checkItems, checkOwnLikes } from "./reads.ts";
import { likeRegisters } from "./register.ts";
import { checkEpisodes, checkReplies } from "./service.ts";
import { checkCountRows, checkFinalState, checkLastReads, checkRedis } from "./stores.ts";
import type { Violation } from "./violation.ts";

/** Every way in which a run broke the promises. */
export function check(history: History, snapshot: Snapshot): Violation[] {
  const likes = likeRegisters(history);
  return [
    ...checkFinalState(history, likes, snapshot),
    ...checkCountRows(snapshot),
    ...checkRedis(snapshot),
    ...checkLastReads(snapshot),
    ...checkOwnLikes(history, likes),
    ...checkCounts(history, likes),
    ...checkItems(history),
    ...checkReplies(history),
    ...checkEpisodes(history),
  ];
}
