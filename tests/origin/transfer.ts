// What the tests of import and export share.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fresh, type Site } from "../../tools/stack/index.ts";

/** Writes a file beside the site's logs, and returns its path. */
export function saved(site: Site, content: string): string {
  const path = join(site.origins[0].spec.folder, `${fresh()}.csv`);
  writeFileSync(path, content);
  return path;
}

/** Runs a subcommand that must succeed, and returns its standard output. */
export async function seawall(site: Site, ...args: string[]): Promise<string> {
  const { status, stdout, stderr } = await site.origins[0].cli(...args);
  assert.equal(status, 0, stderr);
  return stdout;
}

export function importText(site: Site, content: string, ...flags: string[]): Promise<string> {
  return seawall(site, "import", saved(site, content), ...flags);
}

export function csv(header: string, rows: number, row: (index: number) => string): string {
  return [header, ...Array.from({ length: rows }, (_, index) => row(index)), ""].join("\n");
}

export interface StoredLike {
  ns: string;
  id: string;
  user: string;
  visitor: number;
  liked_at: number;
}

export function storedLikes(site: Site): Promise<StoredLike[]> {
  return site.sql("SELECT ns, id, user, visitor, liked_at FROM likes WHERE liked ORDER BY ns, id, visitor, user");
}
