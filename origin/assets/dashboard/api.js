// Calls to the origin, with this tab's token.

/**
 * @typedef {{ ns: string, id: string }} Subject
 * @typedef {{ name: string, address: string, up: boolean }} Server
 * @typedef {{ address: string, up: boolean, replicas: number, commands: number }} Primary
 *
 * @typedef {object} Overview
 * @property {string} version
 * @property {{ name: string, can_write: boolean, covers_all: boolean }} token
 * @property {{ ns: string, has_reactions: boolean }[]} namespaces
 * @property {boolean} has_redis
 * @property {boolean} needs_database Whether no like is acknowledged without it.
 * @property {Server} database
 * @property {Primary[]} primaries
 * @property {{ address: string, up: boolean }[] | null} standbys
 * @property {Server | null} kafka
 * @property {Server[]} sources
 * @property {number | null} origins How many the rates cover.
 * @property {Record<string, number>} rates
 * @property {[Subject, number][]} most_liked With likes a minute.
 *
 * @typedef {{ checked: number, repaired: number, busy: number, finished_at: string }} Report
 * @typedef {Subject & { rate: number, replicas: number, replicas_wanted: number, pinned: boolean }} HotKey
 *
 * @typedef {object} Follower
 * @property {"webhook" | "kafka" | "region"} kind
 * @property {string} address
 * @property {string | null} region
 * @property {number | null} lag_ms
 * @property {boolean} failing
 * @property {string | null} last_error
 * @property {string | null} last_error_at
 * @property {boolean} needs_rebuild
 *
 * @typedef {object} Status
 * @property {number | null} backlog
 * @property {number | null} oldest_ms
 * @property {number | null} outbox
 * @property {number | null} repairs
 * @property {number | null} jobs
 * @property {number | null} set_aside
 * @property {{ lag: number | null }} [kafka]
 * @property {{ followers: Follower[] }} [changes]
 * @property {Record<string, { watch?: { lag_ms: number | null, last_flush: string | null, trouble: string | null } }>} sources
 * @property {{ checked: number, stale: number } | null} audit
 * @property {Report | null} last_reconcile
 */

const TOKEN_KEY = "seawall admin token";
const PATIENCE_MS = 120_000;

/** A call that failed, with a message for the operator. The status is 0 if no reply came. */
export class Failure extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @type {() => string} */
export const currentToken = () => sessionStorage.getItem(TOKEN_KEY) ?? "";

/** Forgets all that the last token has left in this tab. @type {(token: string) => void} */
export function keepToken(token) {
  if (token !== currentToken()) sessionStorage.clear();
  sessionStorage.setItem(TOKEN_KEY, token);
}

/** @type {(method: string, path: string, options?: { body?: object, patienceMs?: number }) => Promise<any>} */
export async function call(method, path, { body, patienceMs = PATIENCE_MS } = {}) {
  if (!/^[ -~]+$/.test(currentToken())) throw new Failure(401, "a token has only printable ASCII characters");
  const headers = { authorization: `Bearer ${currentToken()}` };
  try {
    const reply = await fetch(path, {
      method,
      headers,
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(patienceMs),
    });
    const json = reply.status === 204 ? null : await reply.json();
    if (!reply.ok) throw new Failure(reply.status, json.detail);
    return json;
  } catch (error) {
    throw error instanceof Failure ? error : new Failure(0, "the origin did not answer");
  }
}

/** A tag for paths, in which every value is escaped. @type {(parts: TemplateStringsArray, ...values: unknown[]) => string} */
export function route(parts, ...values) {
  return String.raw(parts, ...values.map((value) => encodeURIComponent(`${value}`)));
}

/** Runs `work` again and again while the tab is visible. @type {(pauseMs: number, work: () => unknown) => Promise<never>} */
export async function repeat(pauseMs, work) {
  for (;;) {
    if (!document.hidden) await work();
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}
