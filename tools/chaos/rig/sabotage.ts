// Takes a defence out from outside the binary, to show that the checker notices.

import { hash } from "node:crypto";
import type { Site } from "../../stack/index.ts";
import type { Machine } from "./rig.ts";

export interface Sabotage {
  /** The fault that the defence is for. */
  fault: string;
  apply(site: Site, machines: Machine[]): Promise<unknown>;
}

const WAIT = /\$4\r\nWAIT\r\n\$1\r\n1\r\n\$\d+\r\n\d+\r\n/g;
const CONFIRM_AT_ONCE = "$4\r\nEVAL\r\n$8\r\nreturn 1\r\n$1\r\n0\r\n";
/** The condition in lease.lua under which a load may fill the cache. */
const HOLDS_LEASE = "redis.call('GET', lease) == generation .. ARGV[1]";

/** Changes the script as it is loaded, and from then on the digest by which it is called. */
function fillWithoutLease(): (request: string) => string {
  const digests = new Map<string, string>();
  return (request) => {
    const source = request.split("\r\n").find((argument) => argument.includes(HOLDS_LEASE));
    const unfence = (text: string): string => text.replaceAll(HOLDS_LEASE, "true".padEnd(HOLDS_LEASE.length));
    if (source) digests.set(hash("sha1", source), hash("sha1", unfence(source)));
    return [...digests].reduce((text, [fenced, unfenced]) => text.replaceAll(fenced, unfenced), unfence(request));
  };
}

function rewriting(rewrite: (request: string) => string): Sabotage["apply"] {
  return async (_, machines) => machines.forEach(({ toRedis }) => (toRedis.rewrite = rewrite));
}

export const SABOTAGES = {
  wait: { fault: "lag-and-kill-primary", apply: rewriting((request) => request.replace(WAIT, () => CONFIRM_AT_ONCE)) },
  repairs: { fault: "cut-origin", apply: (site) => site.sql("ALTER TABLE repairs ENGINE=BLACKHOLE") },
  fencing: { fault: "slow-loads", apply: rewriting(fillWithoutLease()) },
} satisfies Record<string, Sabotage>;

export type Defence = keyof typeof SABOTAGES;
