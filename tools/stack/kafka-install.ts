// Installs Apache Kafka into .toolchain/kafka when it is first needed.

import { readFileSync, rmSync } from "node:fs";
import { delimiter, join } from "node:path";
import { attempt, type Command, run } from "./child.ts";
import { fromConda, installed, onPath } from "./install.ts";
import { TOOL_ENVIRONMENT } from "./paths.ts";

const POM = join(import.meta.dirname, "kafka.pom.xml");
const COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";
const OLDEST_JAVA = 17;

/** These trade peak speed for a quick start and few threads. */
const QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];

/** The start of a command that runs a Java class with Kafka's libraries. */
export async function installKafka(): Promise<Command> {
  const bin = await findOrInstallJava();
  const libraries = await installed("kafka", readFileSync(POM, "utf8"), (home) => download(bin, home));
  return [join(bin, "java"), ...QUICK_JVM, "-Xmx512m", "-cp", join(libraries, "*")];
}

/** The folder of `java`: the machine's, if it is new enough and has Maven, or else one from conda-forge. */
async function findOrInstallJava(): Promise<string> {
  const system = onPath("java");
  if (system && onPath("mvn")) {
    const { stdout } = await attempt(["java", "--version"]);
    if (Number(/\d+/.exec(stdout)?.[0]) >= OLDEST_JAVA) return system;
  }
  return fromConda("java", "openjdk=21", "maven=3.9");
}

async function download(javaBin: string, home: string): Promise<void> {
  const repository = join(home, "maven");
  const flags = [`-Dmaven.repo.local=${repository}`, "-DincludeScope=runtime", `-DoutputDirectory=${home}`];
  // Maven takes the Java that comes first on the path, unless JAVA_HOME names another.
  const env = { PATH: [javaBin, TOOL_ENVIRONMENT.PATH].join(delimiter), JAVA_HOME: "" };
  await run(["mvn", "--batch-mode", "--quiet", "--file", POM, ...flags, COPY_DEPENDENCIES], { env });
  rmSync(repository, { recursive: true });
}
