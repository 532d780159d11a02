import { rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Failure, fresh, type Process, run } from "../../stack/index.ts";
import { peakMemoryBytes } from "../memory.ts";
import type { Sample } from "../method.ts";
import { findProgram } from "../programs.ts";

const SCRIPT = join(import.meta.dirname, "wrk.lua");
const REPLY_SECONDS = 10;
const MOST_SECONDS = 1800;
const SERIAL_SAMPLE = "00000000";

/** In a path, token or body: the request's entry of `values`, or else eight hex digits that never repeat. */
export const SLOT = "§";

/** An HTTP server to put under load. */
export type Target = Process & { readonly url: string };

export interface Load {
  method?: string;
  path: string;
  token?: string;
  body?: string;
  /** Used in turn, and then again. Those that go into a body must all be of one length. */
  values?: readonly string[];
  /** Where the serial numbers start, so that a later run can go on from an earlier one. */
  firstSerial?: number;
  /** Sending stops after this long or after `limit` requests, whichever is first. */
  seconds?: number;
  limit?: number;
  connections?: number;
  /** The status that every reply must have: 200 by default. */
  status?: number;
  /** The number of the request whose time of sending is wanted as `markedMs`. */
  mark?: number;
  /** Requests a second to offer, as far as connections are free. With it, 503 is a valid reply. */
  pace?: number;
}

export interface LoadSample extends Sample {
  requests: number;
  /** With a `pace`: the requests that got 503, and the operations that failed inside the others. */
  refused: number;
  failedOperations: number;
  /** Times by the wall clock. */
  startedMs: number;
  markedMs: number;
}

type Counter = "sent" | "answered" | "broken" | "refused" | "unwanted" | "failedOperations";
type Report = Record<Counter | "startedMs" | "markedMs" | "endedMs" | "p50Ms" | "p99Ms", number>;

function template(url: string, { method = "GET", path, token, body, values }: Load): string {
  const lines = [`${method} ${path} HTTP/1.1`, `Host: ${new URL(url).host}`];
  if (token) lines.push(`Authorization: Bearer ${token}`);
  if (body) lines.push("Content-Type: application/json");
  if (method !== "GET") {
    lines.push(`Content-Length: ${Buffer.byteLength((body ?? "").replaceAll(SLOT, values?.[0] ?? SERIAL_SAMPLE))}`);
  }
  return [...lines, "", body ?? ""].join("\r\n");
}

/** Runs wrk with one thread, and throws unless every request got the wanted reply. */
export async function wrk(target: Target, load: Load): Promise<LoadSample> {
  const { seconds = MOST_SECONDS, limit = Number.MAX_SAFE_INTEGER, connections = 64, status = 200 } = load;
  const valuesFile = join(dirname(target.logFile), `${fresh()}.values`);
  writeFileSync(valuesFile, (load.values ?? []).join("\n"));
  const flags = ["-t1", `-c${connections}`, `-d${Math.ceil(seconds) + REPLY_SECONDS}`, `--timeout=${REPLY_SECONDS}`];
  const numbers = [seconds * 1000, limit, connections, load.firstSerial ?? 0, load.mark ?? 0, status];
  if (load.pace) numbers.push(1000 / load.pace);
  const scriptArgs = [template(target.url, load), valuesFile, ...numbers.map(String)];
  const output = await run([findProgram("wrk"), ...flags, "-s", SCRIPT, target.url, "--", ...scriptArgs]);
  rmSync(valuesFile);

  const report: Report = JSON.parse(output.slice(output.lastIndexOf("{")));
  const { sent, answered, broken, refused, failedOperations, startedMs, markedMs, endedMs, p50Ms, p99Ms } = report;
  const wrong = status === 200 && !load.pace ? refused : report.unwanted;
  if (sent === 0 || answered !== sent || broken > 0 || wrong > 0) {
    throw new Failure(
      `${target.name} answered ${answered} of ${sent} requests to ${load.path}: ` +
        `${wrong} not with ${status}, and ${broken} socket errors or timeouts`,
    );
  }
  const rate = (1000 * answered) / (endedMs - startedMs);
  const memoryBytes = peakMemoryBytes(target);
  return { rate, p50Ms, p99Ms, memoryBytes, requests: answered, refused, failedOperations, startedMs, markedMs };
}
