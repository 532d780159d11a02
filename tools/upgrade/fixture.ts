// Saves what the released origin has written to tests/upgrade/fixture, and puts it back into a site.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT, type Servers, type Site, startServers } from "../stack/index.ts";
import type { Row } from "../stack/mysql.ts";
import type { Acknowledged } from "./acknowledged.ts";
import { checkAll } from "./checks.ts";
import { dumpKafka, restoreKafka } from "./dumps/kafka.ts";
import { dumpMysql } from "./dumps/mysql.ts";
import { dumpRedis, restoreRedis } from "./dumps/redis.ts";
import { emptySite, playScenario } from "./scenario.ts";

const FOLDER = join(ROOT, "tests/upgrade/fixture");
/** Not the default, so that a migration cannot get it right by chance. */
export const LANES = 4;

const read = (name: string): string => readFileSync(join(FOLDER, name), "utf8");
const write = (name: string, text: string): void => writeFileSync(join(FOLDER, name), text);
const lines = (values: unknown[]): string => `[\n${values.map((value) => JSON.stringify(value)).join(",\n")}\n]`;

export const fixture = {
  acknowledged: (): Acknowledged => JSON.parse(read("acknowledged.json")),
  /** The rows of `likes` that the release ended with, when it was left to finish the work itself. */
  settledRows: (): Row[] => JSON.parse(read("settled-rows.json")),
  redis: (): Parameters<typeof restoreRedis>[1] => JSON.parse(read("redis.json")),
};

export function likeRows(site: Site): Promise<Row[]> {
  return site.sql("SELECT ns,id,lane,visitor,user,version,liked,liked_at FROM likes ORDER BY ns,id,lane,visitor,user");
}

/** Fills a site that has no tables. It gets the topic if its servers include Kafka. */
export async function restoreInto(site: Site): Promise<Site> {
  await Promise.all([
    site.sql(read("mysql.sql")),
    restoreRedis(site, fixture.redis()),
    site.servers.kafka && restoreKafka(site, JSON.parse(read("kafka.json"))),
  ]);
  return site;
}

/** A site of format 1 with no origins yet. */
export async function restoreFixture(servers: Servers): Promise<Site> {
  return restoreInto(await emptySite(servers, LANES));
}

export async function recordFixture(released: string): Promise<void> {
  const servers = await startServers({ kafka: true });
  const site = await emptySite(servers, LANES, "fixture");
  const acknowledged = await playScenario(site, released);
  const [mysql, redis, kafka] = await Promise.all([dumpMysql(site), dumpRedis(site), dumpKafka(site)]);

  const kinds = await site.sql("SELECT DISTINCT ORD(SUBSTRING(body, 2)) AS kind FROM repairs");
  assert.equal(kinds.length, 4, "repairs of every kind are pending");
  assert.equal(new Set(redis.filter(([name]) => name === "XADD").map(([, key]) => key)).size, LANES, "outboxes in use");
  assert.equal(new Set(kafka.map((event) => event.read)).size, 2, "the group is part of the way");
  // The release must pass the checks that its successor is held to.
  const origin = await (await site.addOrigin({ binary: released })).start();
  await checkAll(origin, acknowledged);
  const rows = await likeRows(site);
  await origin.stop();
  await servers.stop();

  mkdirSync(FOLDER, { recursive: true });
  write("mysql.sql", mysql);
  write("redis.json", `${lines(redis)}\n`);
  write("kafka.json", `${lines(kafka)}\n`);
  write("settled-rows.json", `${lines(rows)}\n`);
  const parts = Object.entries(acknowledged).map(
    ([name, value]) => `"${name}": ${Array.isArray(value) ? lines(value) : JSON.stringify(value)}`,
  );
  write("acknowledged.json", `{\n${parts.join(",\n")}\n}\n`);
}
