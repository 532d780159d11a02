import { once } from "node:events";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { type Command, run } from "./child.ts";
import { installKafka } from "./kafka-install.ts";
import { type Place, scratchPlace } from "./place.ts";
import { HOST } from "./ports.ts";
import { Process } from "./process.ts";
import { fresh } from "./secrets.ts";

const CLUSTER_ID = "c2Vhd2FsbC1sb2NhbC0wMQ";
const TOOLS = "org.apache.kafka.tools";
const READ_PATIENCE_MS = 60_000;

export interface KafkaOptions {
  /** More listeners, by name, each with its security protocol. One called PLAIN is always there. */
  listeners?: Record<string, string>;
  /** More lines for the broker's properties. */
  settings?: Record<string, string>;
  /** More flags for formatting a new data folder, such as `--add-scram`. */
  formatFlags?: readonly string[];
}

export interface KafkaMessage {
  partition: number;
  headers: string;
  key: string;
  value: string;
}

/** Apache Kafka, as one KRaft node. Each method runs one of Kafka's own tools, which takes a second or two. */
export class KafkaServer extends Process {
  /** By the listener's name. */
  readonly ports: Record<string, number>;
  readonly port: number;
  /** `host:port` of the listener that has no TLS and no SASL. */
  readonly address: string;
  readonly #java: Command;

  constructor(folder: string, java: Command, propertiesFile: string, ports: Record<string, number>) {
    super({
      name: "kafka",
      folder,
      command: [...java, ...logFlags("warn"), "kafka.Kafka", propertiesFile],
      // The broker opens its ports last.
      ready: () => accepts(ports.PLAIN),
    });
    this.ports = ports;
    this.port = ports.PLAIN;
    this.address = `${HOST}:${ports.PLAIN}`;
    this.#java = java;
  }

  /** Writes one message for each line. */
  async write(topic: string, lines: readonly string[]): Promise<void> {
    const file = join(this.spec.folder, `${fresh()}.lines`);
    writeFileSync(file, lines.map((line) => `${line}\n`).join(""));
    await run(["sh", "-c", 'exec "$@" <"$0"', file, ...this.#tool("ConsoleProducer", "--topic", topic)]);
  }

  /** The first `count` messages of a topic. */
  async read(topic: string, count: number): Promise<KafkaMessage[]> {
    const shown = ["partition", "headers", "key"].flatMap((part) => ["--formatter-property", `print.${part}=true`]);
    const limits = ["--max-messages", `${count}`, "--timeout-ms", `${READ_PATIENCE_MS}`];
    const output = await run(
      this.#tool("consumer.ConsoleConsumer", "--topic", topic, "--from-beginning", ...limits, ...shown),
    );
    return [...output.matchAll(/^Partition:(\d+)\t(.*?)\t(.*?)\t(.*)$/gm)].map(
      ([, partition, headers, key, value]) => ({
        partition: Number(partition),
        headers,
        key,
        value,
      }),
    );
  }

  /** Every message that a topic holds now. */
  async readAll(topic: string): Promise<KafkaMessage[]> {
    const ends = [...(await run(this.#tool("GetOffsetShell", "--topic", topic))).matchAll(/:\d+:(\d+)$/gm)];
    const count = ends.reduce((sum, [, end]) => sum + Number(end), 0);
    return count > 0 ? this.read(topic, count) : [];
  }

  /** Sends a group, which must have no members, back to the start of a topic. */
  async rewind(group: string, topic: string): Promise<void> {
    const flags = ["--group", group, "--topic", topic, "--reset-offsets", "--to-earliest", "--execute"];
    const output = await run(this.#tool("consumer.group.ConsumerGroupCommand", ...flags));
    // The tool exits with 0 when it refuses.
    if (!output.includes("NEW-OFFSET") || output.includes("Error")) throw new Error(output);
  }

  #tool(name: string, ...args: string[]): Command {
    return [...this.#java, ...logFlags("error"), `${TOOLS}.${name}`, "--bootstrap-server", this.address, ...args];
  }
}

function logFlags(level: string): string[] {
  return [`defaultLogLevel=${level}`, "showDateTime=true"].map((flag) => `-Dorg.slf4j.simpleLogger.${flag}`);
}

async function accepts(port: number): Promise<void> {
  const socket = connect(port, HOST);
  await once(socket, "connect").finally(() => socket.destroy());
}

/** Starts Kafka on the data in `place`, or on new data. The first call on a machine downloads it. */
export async function startKafka(place: Place = scratchPlace(), options: KafkaOptions = {}): Promise<KafkaServer> {
  const java = await installKafka();
  const protocols = { PLAIN: "PLAINTEXT", CONTROLLER: "PLAINTEXT", ...options.listeners };
  const ports: Record<string, number> = {};
  for (const name of Object.keys(protocols)) {
    ports[name] = await place.port(`kafka-${name.toLowerCase()}`, name === "PLAIN" ? 9092 : undefined);
  }
  const listeners = Object.entries(ports).map(([name, port]) => `${name}://${HOST}:${port}`);
  const data = join(place.folder, "kafka");
  const settings = {
    listeners,
    "advertised.listeners": listeners,
    "listener.security.protocol.map": Object.entries(protocols).map((pair) => pair.join(":")),
    "controller.quorum.voters": `1@${HOST}:${ports.CONTROLLER}`,
    "log.dirs": data,
    ...options.settings,
  };
  const file = join(place.folder, "kafka.properties");
  const lines = Object.entries(settings).map(([key, value]) => `${key}=${value}\n`);
  writeFileSync(file, readFileSync(join(import.meta.dirname, "kafka.properties"), "utf8") + lines.join(""));

  // Formatting writes this file last.
  if (!existsSync(join(data, "meta.properties"))) {
    rmSync(data, { recursive: true, force: true });
    const format = ["format", "--cluster-id", CLUSTER_ID, "--config", file, ...(options.formatFlags ?? [])];
    await run([...java, ...logFlags("error"), "kafka.tools.StorageTool", ...format]);
  }
  return new KafkaServer(place.folder, java, file, ports).start();
}
