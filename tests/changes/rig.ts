import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  type Change,
  eventuallyEqual,
  fresh,
  type OriginClient,
  scratchPlace,
  type Site,
} from "../../tools/stack/index.ts";

/** Reads the feed from where it left off. */
export class FeedReader {
  readonly client: OriginClient;
  readonly parameters: Record<string, string>;
  cursor = "";

  constructor(client: OriginClient, parameters: Record<string, string> = {}) {
    this.client = client;
    this.parameters = parameters;
  }

  async read(): Promise<Change[]> {
    const all: Change[] = [];
    for (;;) {
      const page = await this.client.changes({ limit: "1000", ...this.parameters, cursor: this.cursor });
      const { changes, next, more } = page.json<{ changes: Change[]; next: string; more: boolean }>();
      all.push(...changes);
      this.cursor = next;
      if (!more) return all;
    }
  }

  /** What has come since, once nothing is under way: one line for each change, sorted. */
  async lines(): Promise<string[]> {
    await this.client.drain();
    return (await this.read()).map(lineOf).toSorted();
  }
}

export function lineOf({ kind, via, id, user, liked, was_liked, count, into, banned }: Change): string {
  const said = kind === "like" ? `${was_liked ? "on" : "off"}>${liked ? "on" : "off"}` : (count ?? into ?? banned);
  return [via, kind, id, user, said].filter((word) => word !== undefined).join(" ");
}

export async function importCsv(site: Site, text: string): Promise<void> {
  const file = join(scratchPlace().folder, `${fresh()}.csv`);
  writeFileSync(file, text);
  const { status, stderr } = await site.origins[0].cli("import", file);
  assert.equal(status, 0, stderr);
}

/** Waits until every site's database has exactly these likers, and its count agrees. */
export async function converged(sites: readonly Site[], id: string, users: readonly string[], base = 0): Promise<void> {
  for (const { client } of sites) {
    await eventuallyEqual(() => client.likers(id), users.toSorted());
    await eventuallyEqual(() => client.count(id), users.length + base);
  }
}
