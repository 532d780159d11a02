// The webhooks, the topic and the regions that changes go to or come from.

import { duration, element, find, showRows } from "./view.js";

/** @import { Follower, Status } from "./api.js" */

const LATE_MS = 30_000;

/** @type {(follower: Follower) => boolean} */
const isLate = ({ lag_ms: lagMs, failing }) => (lagMs === null ? failing : lagMs > LATE_MS);

/** @type {(follower: Follower) => string} */
const nameOf = ({ kind, region, address }) => `${kind === "kafka" ? "topic" : kind} ${region ?? address}`;

/** For the line at the top. @type {(status?: Status) => string[]} */
export function lateFollowers(status) {
  return (status?.changes?.followers ?? []).flatMap((follower) => {
    if (follower.needs_rebuild) return [`the ${nameOf(follower)} or this one must be rebuilt (run seawall doctor)`];
    const way = follower.kind === "region" ? "coming from" : "reaching";
    return isLate(follower) ? [`changes are not ${way} the ${nameOf(follower)}`] : [];
  });
}

/** @type {(status?: Status) => void} */
export function showFollowers(status) {
  const rows = (status?.changes?.followers ?? []).map((follower) => {
    const { lag_ms: lagMs, failing, last_error: error, last_error_at: errorAt } = follower;
    const lag = follower.needs_rebuild ? "Rebuild" : lagMs === null ? "Unknown" : `${duration(lagMs)} behind`;
    const when = failing ? "Failing" : `Last failed at ${new Date(errorAt ?? 0).toLocaleString()}`;
    return [
      element(
        "span",
        "",
        nameOf(follower).replace(/^./, (first) => first.toUpperCase()),
      ),
      element("span", failing || isLate(follower) ? "warn" : "", lag),
      element("span", "detail muted", error ? `${when}: ${error}` : ""),
    ];
  });
  find("#followers").hidden = rows.length === 0;
  showRows("#followers .rows", rows);
}
