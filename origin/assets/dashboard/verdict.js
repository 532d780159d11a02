// The line at the top: what is down, what users see, and whether likes are safe.

import { lateFollowers } from "./followers.js";
import { isFollowed, serversOf } from "./servers.js";
import { duration, find, percent, readsOf, setText, sum, whole } from "./view.js";

/** @import { Overview, Status } from "./api.js" */

/** A smaller share of failures or of stale reads is shown in the cards alone. */
const NOTABLE = 0.005;
const OLD_BACKLOG_MS = 60_000;

const LIST = new Intl.ListFormat("en");
/** @type {(parts: string[]) => string} */
const sentence = (parts) =>
  parts.length > 0 ? `${LIST.format(parts).replace(/^./, (first) => first.toUpperCase())}.` : "";

/** @type {(overview: Overview) => string[]} */
function whatIsDown(overview) {
  const down = serversOf(overview).filter(({ state }) => state === "Down");
  const isAllOfRedis = overview.has_redis && !overview.primaries.some(({ up }) => up);
  const names = [...new Set(down.map(({ name }) => name))].filter((name) => !(isAllOfRedis && name.includes("Redis")));
  const parts = names.map((name) => {
    const count = down.filter((server) => server.name === name).length;
    if (!name.includes("Redis")) return `${name} is down`;
    return count === 1 ? `a ${name} is down` : `${count} ${name.replace(/y$/, "ie")}s are down`;
  });
  return isAllOfRedis ? ["Redis is down", ...parts] : parts;
}

/** @type {(overview: Overview) => { failures: string[], effects: string[] }} */
function whatUsersSee({ rates }) {
  /** @type {(share: number, text: string) => string[]} */
  const notable = (share, text) => (share >= NOTABLE ? [`${percent(share)} of ${text}`] : []);
  const likes = notable(rates.likes_refused / (rates.likes_refused + rates.likes_acknowledged), "likes get 503");
  const failures = [...likes, ...notable(rates.replies_failed / rates.replies, "all requests fail")];
  return { failures, effects: [...failures, ...notable(rates.reads_stale / sum(readsOf(rates)), "reads are stale")] };
}

/** @type {(overview: Overview) => boolean} */
function refusesLikes({ database, primaries, needs_database: needsDatabase }) {
  return (
    !database.up && (needsDatabase || primaries.length === 0 || primaries.some((it) => !it.up || it.replicas === 0))
  );
}

/** @type {(overview: Overview) => string} */
function whetherLikesAreSafe(overview) {
  const { database, primaries, needs_database: needsDatabase } = overview;
  if (needsDatabase) return `Every accepted like is safe in ${database.name}.`;
  if (!database.up && refusesLikes(overview)) {
    return `Accepted likes that ${database.name} lacks are only in Redis, so keep its data.`;
  }
  if (!database.up) return `Accepted likes are safe in Redis, and wait there for ${database.name}.`;
  if (primaries.every(({ up }) => up)) return "Every accepted like is safe.";
  return `New likes are safe in ${database.name}. The last ones before the fault return with Redis or its replica.`;
}

/** @type {(status?: Status) => string[]} */
function whatIsLate(status) {
  const [oldestMs, setAside] = [status?.oldest_ms ?? 0, status?.set_aside ?? 0];
  const unfollowed = Object.entries(status?.sources ?? {}).filter(([, { watch }]) => watch && !isFollowed(watch));
  return [
    ...unfollowed.map(([ns]) => `changes to ${ns} are not being followed`),
    ...lateFollowers(status),
    ...(oldestMs > OLD_BACKLOG_MS ? [`the backlog is ${duration(oldestMs)} behind`] : []),
    ...(setAside > 0 ? [`set-aside rows wait (${whole(setAside)}; run seawall doctor)`] : []),
  ];
}

/** @type {(overview?: Overview, status?: Status) => [tone: string, word: string, line: string]} */
function judge(overview, status) {
  if (!overview) {
    return [
      "bad",
      "Not answering",
      "This origin does not answer, so what is shown is old. Other origins may be serving.",
    ];
  }
  const [down, { failures, effects }] = [whatIsDown(overview), whatUsersSee(overview)];
  const causes = [...down, ...whatIsLate(status)];
  if (causes.length + effects.length === 0) return ["good", "Live", "Every server is up, and no request is failing."];
  const isFailing = failures.length > 0 || refusesLikes(overview);
  const quiet = isFailing ? "New likes would get 503." : "No request is failing.";
  const cause = sentence(causes) || "Every server is up, so one may be slow or overloaded.";
  const line = `${cause} ${sentence(effects) || quiet} ${whetherLikesAreSafe(overview)}`;
  return isFailing ? ["bad", "Failing", line] : ["warn", "Degraded", line];
}

/** With no overview, the origin has not answered. @type {(overview?: Overview, status?: Status) => void} */
export function showVerdict(overview, status) {
  const [tone, word, line] = judge(overview, status);
  find("#verdict").dataset.tone = find("#connection").className = tone;
  // Only this word is announced, since the line's numbers change every second.
  setText("#connection", word);
  setText("#verdict p", line);
  document.title = `${word} · Seawall`;
  find("main").classList.toggle("outdated", !overview);
}
