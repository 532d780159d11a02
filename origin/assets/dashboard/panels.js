// What each card shows.

import { Chart } from "./chart.js";
import { duration, element, find, percent, short, sum, whole } from "./view.js";

/** @import { HotKey, Metric, Rate, Report, Sample, Server, Status } from "./sample.js" */

const COLORS = ["blue", "teal", "violet", "amber", "rose", "slate"];

/** @typedef {{ database: string, hasRedis: boolean }} Shape */

const charts = {
  reads: new Chart("#reads", { stacked: true }),
  likes: new Chart("#likes"),
  batches: new Chart("#batches"),
  backlog: new Chart("#backlog"),
  database: new Chart("#database"),
  redis: new Chart("#redis"),
};

/** @type {(name: string, color: string, value: number, text?: string) => import("./chart.js").Reading} */
const reading = (name, color, value, text = whole(value)) => ({ name, color, value, text });

/** @type {(sample: Sample, rate: Rate) => void} */
export function showSample({ atMs, metrics, status, hot }, rate) {
  const shape = { database: status.ledger === "sqlite" ? "SQLite" : "MySQL", hasRedis: status.live_tier !== "none" };
  find("#version").textContent = status.version;
  find("#redis").hidden = !shape.hasRedis;
  find("#database").hidden = shape.hasRedis;
  showReads(atMs, rate, shape);
  showLikes(atMs, rate, shape);
  showBacklog(atMs, status, shape);
  if (shape.hasRedis) showRedis(atMs, status, rate);
  else showDatabase(atMs, metrics, rate, shape);
  showHotKeys(hot, shape);
  showBreakers(status, shape);
  showReconciliation(status.last_reconcile);
}

/** @type {(atMs: number) => void} */
export function showGap(atMs) {
  for (const chart of Object.values(charts)) chart.interrupt(atMs);
}

/** @type {(atMs: number, rate: Rate, shape: Shape) => void} */
function showReads(atMs, rate, { database, hasRedis }) {
  const tiers = Object.entries({
    Edge: rate("edge_hits_total"),
    "Origin memory": rate("reads_total", 'tier="memory"'),
    Redis: hasRedis ? rate("reads_total", 'tier="redis"') : 0,
    [database]: rate("reads_total", 'tier="mysql"'),
    Stale: rate("reads_total", 'tier="stale"'),
  });
  const total = sum(tiers.map(([, value]) => value));
  const readings = tiers.map(([name, value], index) => reading(name, COLORS[index], value, percent(value / total)));
  const present = readings.filter(({ name }) => hasRedis || name !== "Redis");
  charts.reads.add(atMs, whole(total), present);
}

/** @type {(atMs: number, rate: Rate, shape: Shape) => void} */
function showLikes(atMs, rate, { database, hasRedis }) {
  const [received, direct] = [rate("like_operations_total"), rate("likes_committed_directly_total")];
  charts.likes.add(atMs, whole(received), [
    reading("Received", "rose", received),
    // Passing Redis by is a sign of trouble only where there is one.
    hasRedis
      ? reading(`Straight to ${database}`, "amber", direct)
      : reading(`Committed to ${database}`, "teal", direct),
  ]);
  const batches = rate("like_batch_size_count");
  const size = rate("like_batch_size_sum") / batches;
  charts.batches.add(atMs, short(size), [
    reading("Likes per batch", "violet", size, `${short(size)}, in ${short(batches)} batches a second`),
  ]);
}

/** @type {(atMs: number, status: Status, shape: Shape) => void} */
function showBacklog(atMs, { backlog, outbox, kafka, repairs, oldest_ms }, { hasRedis }) {
  const queues = [
    reading("Outbox", "blue", outbox ?? NaN),
    ...(kafka ? [reading("Kafka", "teal", kafka.lag ?? NaN)] : []),
    reading("Repairs", "amber", repairs ?? NaN),
  ];
  charts.backlog.add(atMs, whole(backlog ?? NaN), hasRedis ? queues : [reading("Roll-ups", "blue", backlog ?? NaN)]);
  const age = backlog ? `waiting, the oldest for ${duration(oldest_ms ?? NaN)}` : "waiting";
  find("#backlog .headline span").textContent = backlog === null ? "hidden by an outage" : age;
}

/** @type {(atMs: number, status: Status, rate: Rate) => void} */
function showRedis(atMs, status, rate) {
  const readings = status.redis.map(({ address, up }, index) => {
    const commands = up ? rate("redis_commands_total", `node="${address.toLowerCase()}"`) : NaN;
    return reading(address, COLORS[index % COLORS.length], commands);
  });
  const known = readings.map(({ value }) => value).filter(Number.isFinite);
  charts.redis.add(atMs, whole(known.length > 0 ? sum(known) : NaN), readings);
}

/** @type {(atMs: number, metrics: Metric[], rate: Rate, shape: Shape) => void} */
function showDatabase(atMs, metrics, rate, { database }) {
  const name = "mysql_queries_total";
  const labels = metrics.filter((metric) => metric.name === name).map((metric) => metric.labels);
  const readings = labels.toSorted().map((label, index) => {
    const [, purpose] = label.split('"');
    return reading(`For ${purpose}`, COLORS[index % COLORS.length], rate(name, label));
  });
  find("#database h2").textContent = `Load on ${database}`;
  charts.database.add(atMs, whole(rate(name)), readings);
}

/** @type {(selector: string, headline: string, rows: (Node | string)[][]) => void} */
function showRows(selector, headline, rows) {
  find(`${selector} .headline b`).textContent = headline;
  const list = find(`${selector} .rows`);
  rows.forEach((cells, index) => {
    const [row, old] = [element("li", "", ...cells), list.children[index]];
    // A row that is left alone keeps the reader's selection.
    if (!old) list.append(row);
    else if (!old.isEqualNode(row)) old.replaceWith(row);
  });
  while (list.children.length > rows.length) list.lastElementChild?.remove();
}

/** @type {(keys: HotKey[], shape: Shape) => void} */
function showHotKeys(keys, { hasRedis }) {
  const most = Math.max(1, ...keys.map((key) => key.rate));
  const rows = keys.map(({ ns, id, rate, replicas, replicas_wanted: wanted, pinned }) => {
    const bar = element("span", "bar");
    bar.style.width = `${Math.max(2, (100 * rate) / most)}%`;
    const lacking = hasRedis && replicas < wanted;
    const copies = hasRedis ? `${replicas}${lacking ? ` of ${wanted}` : ""} replicas` : "Kept fresh in memory";
    const detail = `${copies}${pinned ? ", pinned" : ""}`;
    return [
      element("span", "", element("span", "muted", `${ns} / `), element("bdi", "", id)),
      element("b", "", `${whole(rate)}/s`),
      bar,
      element("span", lacking ? "detail warn" : "detail muted", lacking ? `${detail}; add primaries` : detail),
    ];
  });
  showRows("#hot", whole(keys.length), rows);
}

/** @type {(status: Status, shape: Shape) => void} */
function showBreakers({ mysql, kafka, redis, sources }, { database }) {
  /** @type {(Server & { name: string, replicas?: number })[]} */
  const servers = [
    { name: database, ...mysql },
    ...(kafka ? [{ name: "Kafka", ...kafka }] : []),
    ...redis.map((server) => ({ name: "Redis", ...server })),
    ...Object.entries(sources).map(([ns, server]) => ({ name: `Source of ${ns}`, ...server })),
  ];
  const rows = servers.map(({ name, address, up, replicas }) => {
    const [tone, state] = up ? (replicas === 0 ? ["warn", "No replica"] : ["good", "Up"]) : ["bad", "Down"];
    return [element("span", "", name, element("small", "muted", address)), element("span", tone, state)];
  });
  showRows("#breakers", `${servers.filter((server) => server.up).length} of ${servers.length}`, rows);
}

/** @type {(report: Report | null) => void} */
function showReconciliation(report) {
  const facts = report && {
    Finished: `${duration(Math.max(1_000, Date.now() - Date.parse(report.finished_at)))} ago`,
    "Subjects checked": whole(report.checked),
    "Busy lanes, left for next time": whole(report.busy),
  };
  const rows = Object.entries(facts ?? {}).map(([name, text]) => [
    element("span", "muted", name),
    element("span", "", text),
  ]);
  showRows("#reconciliation", whole(report?.repaired ?? NaN), rows);
}
