// A site's topic, which has one partition, and how far its group has read.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "../../stack/child.ts";
import { run, scratchPlace, type Site } from "../../stack/index.ts";
import { installKafka } from "../../stack/kafka-install.ts";

export interface Event {
  /** Whether the group's offset is past it. */
  read: boolean;
  key: string;
  value: string;
}

async function tool(site: Site, name: string, ...args: string[]): Promise<Command> {
  const server = `--bootstrap-server=${site.servers.kafka!.address}`;
  return [...(await installKafka()), `org.apache.kafka.tools.${name}`, server, ...args];
}

async function onGroup(site: Site, ...args: string[]): Promise<string> {
  return run(await tool(site, "consumer.group.ConsumerGroupCommand", "--group", site.name, ...args));
}

export async function dumpKafka(site: Site): Promise<Event[]> {
  const described = await onGroup(site, "--describe");
  const [, offset, end] = new RegExp(`${site.name} +0 +(\\d+) +(\\d+)`).exec(described)!.map(Number);
  const messages = await site.servers.kafka!.read(site.name, end);
  return messages.map(({ key, value }, index) => ({ read: index < offset, key, value }));
}

export async function restoreKafka(site: Site, events: Event[]): Promise<void> {
  const topic = ["--topic", site.name];
  const file = join(scratchPlace().folder, "events");
  writeFileSync(file, events.map(({ key, value }) => `${key}\t${value}\n`).join(""));
  await run(await tool(site, "TopicCommand", "--create", "--partitions=1", ...topic));
  const producer = await tool(site, "ConsoleProducer", "--reader-property", "parse.key=true", ...topic);
  await run(["sh", "-c", 'exec "$@" <"$0"', file, ...producer], { env: { LC_ALL: "C.UTF-8" } });
  const offset = events.filter(({ read }) => read).length;
  const output = await onGroup(site, "--reset-offsets", `--to-offset=${offset}`, "--execute", ...topic);
  // The tool exits with 0 when it refuses.
  if (!new RegExp(`${site.name} +0 +${offset}\\b`).test(output)) throw new Error(output);
}
