import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterExit } from "./child.ts";
import { freePort } from "./ports.ts";

/** Where servers keep their data and logs, and which ports they get. */
export interface Place {
  readonly folder: string;
  /** A reserved port for the listener called `name`, whose conventional port is `usual`. */
  port(name: string, usual?: number): Promise<number>;
}

/** Free ports, and a new folder that goes when this process ends, unless SEAWALL_KEEP is set. */
export function scratchPlace(): Place {
  const folder = mkdtempSync(join(tmpdir(), "seawall-"));
  if (process.env.SEAWALL_KEEP) console.error(`Keeping ${folder}`);
  // Servers are being killed at the same moment, and one may still write a last file.
  else afterExit('rm -rf "$1" || { sleep 1; rm -rf "$1"; }', folder);
  return { folder, port: freePort };
}
