// What each card of the overview shows.

import { call } from "./api.js";
import { Chart } from "./chart.js";
import { showFollowers } from "./followers.js";
import { isFollowed, serversOf, TONES } from "./servers.js";
import { subjectLink } from "./subjects.js";
import { duration, element, find, onClick, percent, readsOf, setText, short, showRows, sum, whole } from "./view.js";

/** @import { HotKey, Overview, Primary, Report, Status } from "./api.js" */

const COLORS = ["blue", "teal", "violet", "amber", "rose", "slate"];

const charts = {
  reads: new Chart("#reads", { stacked: true }),
  likes: new Chart("#likes"),
  errors: new Chart("#errors"),
  batches: new Chart("#batches"),
  backlog: new Chart("#backlog"),
  database: new Chart("#database"),
  redis: new Chart("#redis"),
};

/** Redis counts its commands itself, so their rate is found here. @type {{ atMs: number, primaries: Primary[] }} */
let earlier = { atMs: NaN, primaries: [] };

/** @type {(name: string, color: string, value: number, text?: string) => import("./chart.js").Reading} */
const reading = (name, color, value, text = whole(value)) => ({ name, color, value, text });

/** @type {(overview: Overview) => void} */
export function showOverview(overview) {
  const { origins, has_redis: hasRedis } = overview;
  const covered = origins === 1 ? "the one origin" : `all ${origins} origins`;
  setText("#coverage", `Rates are of ${origins ? covered : "this origin alone, since no store can tell of others"}.`);
  find("#redis").hidden = !hasRedis;
  find("#database").hidden = hasRedis;
  for (const show of [showReads, showLikes, showErrors, showMostLiked, showServers]) show(overview);
  (hasRedis ? showRedis : showDatabase)(overview);
}

export function showGap() {
  for (const chart of Object.values(charts)) chart.interrupt();
}

/** @type {(overview: Overview) => void} */
function showReads({ rates, database, has_redis: hasRedis }) {
  const [names, values] = [["Edge", "Origin memory", "Redis", database.name, "Stale"], readsOf(rates)];
  const readings = values.map((value, index) =>
    reading(names[index], COLORS[index], value, percent(value / sum(values))),
  );
  charts.reads.add(
    whole(sum(values)),
    readings.filter(({ name }) => hasRedis || name !== "Redis"),
  );
}

/** @type {(overview: Overview) => void} */
function showLikes({ rates, database, has_redis: hasRedis }) {
  charts.likes.add(whole(rates.likes_acknowledged), [
    reading("Accepted", "teal", rates.likes_acknowledged),
    // Passing Redis by is a sign of trouble only where there is one.
    ...(hasRedis ? [reading(`Straight to ${database.name}`, "amber", rates.likes_direct)] : []),
    reading("Refused", "rose", rates.likes_refused),
  ]);
  const size = rates.batched_likes / rates.batches;
  charts.batches.add(short(size), [
    reading("Size", "violet", size, `${short(size)}, in ${short(rates.batches)} batches a second`),
  ]);
}

/** @type {(overview: Overview) => void} */
function showErrors({ rates }) {
  const likes = rates.likes_refused / (rates.likes_refused + rates.likes_acknowledged) || 0;
  const requests = rates.replies_failed / rates.replies || 0;
  charts.errors.add(percent(likes), [
    reading("Likes", "rose", 100 * likes, percent(likes)),
    reading("All requests", "amber", 100 * requests, percent(requests)),
  ]);
}

/** @type {(overview: Overview) => void} */
function showRedis({ primaries }) {
  const atMs = performance.now();
  const readings = primaries.map(({ address, up, commands }, index) => {
    const more = commands - (earlier.primaries.find((old) => old.address === address)?.commands ?? NaN);
    return reading(
      address,
      COLORS[index % COLORS.length],
      up && more >= 0 ? (1_000 * more) / (atMs - earlier.atMs) : NaN,
    );
  });
  earlier = { atMs, primaries };
  const known = readings.map(({ value }) => value).filter(Number.isFinite);
  charts.redis.add(whole(known.length > 0 ? sum(known) : NaN), readings);
}

/** @type {(overview: Overview) => void} */
function showDatabase({ rates, database }) {
  const readings = ["likes", "counts", "items", "background"].map((purpose, index) =>
    reading(`For ${purpose}`, COLORS[index], rates[`queries_${purpose}`]),
  );
  setText("#database h2", `Load on ${database.name}`);
  charts.database.add(whole(sum(readings.map(({ value }) => value))), readings);
}

/** @type {(overview: Overview) => void} */
function showMostLiked({ most_liked: mostLiked }) {
  const rows = mostLiked.map(([subject, likes]) => [subjectLink(subject), element("b", "", `${whole(likes)}/min`)]);
  showRows("#most-liked .rows", rows);
}

/** @type {(overview: Overview) => void} */
function showServers(overview) {
  const servers = serversOf(overview);
  const rows = servers.map(({ name, address, state }) => [
    element("span", "", name, element("small", "muted", address)),
    element("span", TONES[state], state),
  ]);
  const up = servers.filter(({ state }) => state !== "Down" && state !== "Unknown");
  setText("#servers .headline b", `${up.length} of ${servers.length}`);
  showRows("#servers .rows", rows);
  document.body.classList.toggle("has-redis", overview.has_redis);
}

/** @type {(keys: HotKey[], overview: Overview) => void} */
export function showHotKeys(keys, { has_redis: hasRedis }) {
  const rows = keys.map(({ ns, id, rate, replicas, replicas_wanted: wanted, pinned }) => {
    const lacking = hasRedis && replicas < wanted;
    const copies = hasRedis ? `${replicas}${lacking ? ` of ${wanted}` : ""} replicas` : "Kept fresh in memory";
    const detail = `${copies}${pinned ? ", pinned" : ""}`;
    return [
      subjectLink({ ns, id }),
      element("b", "", `${whole(rate)}/s`),
      element("span", lacking ? "detail warn" : "detail muted", lacking ? `${detail}; add primaries` : detail),
    ];
  });
  showRows("#hot .rows", rows);
}

/** @type {(status: Status | undefined, overview: Overview) => void} */
export function showStatus(status, { database, has_redis: hasRedis }) {
  const { backlog = null, outbox, kafka, repairs, jobs, oldest_ms: oldestMs } = status ?? {};
  const queues = [
    reading("Outbox", "blue", outbox ?? NaN),
    ...(kafka ? [reading("Kafka", "teal", kafka.lag ?? NaN)] : []),
    reading("Repairs", "amber", repairs ?? NaN),
  ];
  const own = hasRedis ? queues : [reading("Roll-ups", "blue", (backlog ?? NaN) - (jobs ?? 0))];
  charts.backlog.add(whole(backlog ?? NaN), [...own, reading("Jobs", "violet", jobs ?? NaN)]);
  const age = backlog ? `waiting, the oldest for ${duration(oldestMs ?? NaN)}` : "waiting";
  const cause = database.up ? "unknown until every store answers" : `unknown while ${database.name} is down`;
  setText("#backlog .headline span", backlog === null ? cause : age);
  // The report and the count of jobs are both in the database, so one that is hidden shows that the other is too.
  showReconciliation(database.up && typeof jobs === "number" ? status?.last_reconcile : undefined, database.name);
  showFreshness(status);
  showFollowers(status);
}

/** @type {(status: Status | undefined) => void} */
function showFreshness(status) {
  const rows = Object.entries(status?.sources ?? {}).flatMap(([ns, { watch }]) => {
    if (!watch) return [];
    const lag = watch.lag_ms === null ? "Not followed" : `${duration(watch.lag_ms)} behind`;
    const detail = watch.trouble ?? (watch.last_flush && `Last flushed at ${watch.last_flush}`);
    const tone = isFollowed(watch) ? "" : "warn";
    return [[element("span", "", ns, element("small", "muted", detail ?? "")), element("span", tone, lag)]];
  });
  find("#freshness").hidden = rows.length === 0 && !status?.audit?.checked;
  setText("#freshness .headline b", whole(status?.audit?.stale ?? NaN));
  setText("#freshness .headline span", `found stale, of ${whole(status?.audit?.checked ?? NaN)} audited`);
  showRows("#freshness .rows", rows);
}

/** @type {(report: Report | null | undefined, database: string) => void} */
function showReconciliation(report, database) {
  const facts = report && {
    Finished: `${duration(Math.max(1_000, Date.now() - Date.parse(report.finished_at)))} ago`,
    "Subjects checked": whole(report.checked),
    "Too busy, left for next time": whole(report.busy),
  };
  const rows = Object.entries(facts ?? {}).map(([name, text]) => [
    element("span", "muted", name),
    element("span", "", text),
  ]);
  setText("#reconciliation .headline b", whole(report?.repaired ?? NaN));
  setText("#reconciliation .empty", report === null ? "None has run yet." : `Unknown until ${database} answers.`);
  showRows("#reconciliation .rows", rows);
}

onClick("#reconcile", async () => {
  /** @type {Report} */
  const { checked, repaired } = await call("POST", "admin/reconcile");
  return `Checked ${whole(checked)} subjects, and repaired ${whole(repaired)}.`;
});
