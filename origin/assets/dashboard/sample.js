// Reading the origin's numbers, and turning counters into rates.

import { sum } from "./view.js";

/**
 * @typedef {{ address: string, up: boolean }} Server
 * @typedef {{ checked: number, repaired: number, busy: number, finished_at: string }} Report
 * @typedef {{ ns: string, id: string, rate: number, replicas: number, replicas_wanted: number, pinned: boolean }} HotKey
 *
 * @typedef {object} Status
 * @property {string} version
 * @property {"mysql" | "sqlite"} ledger
 * @property {"redis" | "none"} live_tier
 * @property {number | null} backlog
 * @property {number | null} oldest_ms
 * @property {number | null} outbox
 * @property {number | null} repairs
 * @property {(Server & { replicas: number })[]} redis
 * @property {Server} mysql The database, of either kind.
 * @property {Server & { lag: number | null }} [kafka]
 * @property {Record<string, Server>} sources
 * @property {Report | null} last_reconcile
 *
 * @typedef {{ name: string, labels: string, value: number }} Metric
 * @typedef {{ atMs: number, metrics: Metric[], status: Status, hot: HotKey[] }} Sample
 * @typedef {(name: string, label?: string) => number} Rate
 */

const REPLY_MS = 8_000;

/** The origin does not accept the token. */
export class Refusal extends Error {}

/** @type {(token: string) => Promise<Sample>} */
export async function readSample(token) {
  if (!/^[ -~]+$/.test(token)) throw new Refusal("a token has only printable ASCII characters");
  /** @param {string} path */
  const read = async (path) => {
    const headers = { authorization: `Bearer ${token}` };
    const reply = await fetch(path, { headers, signal: AbortSignal.timeout(REPLY_MS) });
    if (reply.status === 401 || reply.status === 403) throw new Refusal((await reply.json()).detail);
    if (!reply.ok) throw new Error(`${path} answered ${reply.status}`);
    return reply.text();
  };
  const [text, status, hot] = await Promise.all(["metrics", "admin/status", "admin/hot"].map(read));
  const lines = [...text.matchAll(/^seawall_(\w+)(\{.*\})? (\S+)$/gm)];
  const metrics = lines.map(([, name, labels = "", value]) => ({ name, labels, value: Number(value) }));
  return { atMs: performance.now(), metrics, status: JSON.parse(status), hot: JSON.parse(hot).keys };
}

/**
 * How fast counters grew between two samples, a second. NaN where one is missing, or fell because its server restarted.
 * @type {(before: Sample, after: Sample) => Rate}
 */
export function rateBetween(before, after) {
  return (name, label = "") => {
    const [from, to] = [before, after].map(({ metrics }) => {
      const series = metrics.filter((metric) => metric.name === name && metric.labels.includes(label));
      return series.length > 0 ? sum(series.map((metric) => metric.value)) : NaN;
    });
    return to < from ? NaN : (1_000 * (to - from)) / (after.atMs - before.atMs);
  };
}
