// Installs Apache Kafka into .toolchain/kafka when it is first needed.

import { existsSync, mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { attempt, type Command, run } from "./child.ts";
import { Failure } from "./failure.ts";
import { withLock } from "./lock.ts";
import { ROOT, TOOL_ENVIRONMENT } from "./paths.ts";

const HOME = join(ROOT, ".toolchain/kafka");
const LIBS = join(HOME, "libs");
const CONDA_PREFIX = join(HOME, "java");
const POM = join(import.meta.dirname, "kafka.pom.xml");
const COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";
const OLDEST_JAVA = 17;
const OTHER_INSTALL_MS = 15 * 60_000;

/** These trade peak speed for a quick start and few threads. */
const QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];

/** The start of a command that runs a Java class with Kafka's libraries. */
export async function installKafka(): Promise<Command> {
  mkdirSync(HOME, { recursive: true });
  return withLock(realpathSync(HOME), OTHER_INSTALL_MS, async (): Promise<Command> => {
    const bin = await findOrInstallJava();
    const stamp = join(HOME, "libs.pins");
    const pins = readFileSync(POM, "utf8");
    if (!existsSync(stamp) || readFileSync(stamp, "utf8") !== pins) {
      rmSync(stamp, { force: true });
      await download(bin);
      writeFileSync(stamp, pins);
    }
    return [join(bin, "java"), ...QUICK_JVM, "-Xmx512m", "-cp", join(LIBS, "*")];
  });
}

function onPath(program: string): string | undefined {
  return TOOL_ENVIRONMENT.PATH.split(delimiter).find((folder) => existsSync(join(folder, program)));
}

/** The folder of `java`: the machine's, if it is new enough and has Maven, or else one from conda-forge. */
async function findOrInstallJava(): Promise<string> {
  const stamp = join(HOME, "java.pins");
  if (existsSync(stamp)) return join(CONDA_PREFIX, "bin");
  const system = onPath("java");
  if (system && onPath("mvn")) {
    const { stdout } = await attempt(["java", "--version"]);
    if (Number(/\d+/.exec(stdout)?.[0]) >= OLDEST_JAVA) return system;
  }
  const conda = ["micromamba", "mamba", "conda"].find(onPath) ?? process.env.MAMBA_EXE ?? process.env.CONDA_EXE;
  if (!conda) throw new Failure(`Kafka needs Java ${OLDEST_JAVA} and Maven, or micromamba to install them`);
  console.error("Installing Java and Maven into .toolchain/kafka");
  rmSync(CONDA_PREFIX, { recursive: true, force: true });
  const packages = ["openjdk=21", "maven=3.9"];
  const source = ["--override-channels", "--channel=conda-forge"];
  await run([conda, "create", "--yes", "--quiet", `--prefix=${CONDA_PREFIX}`, ...source, ...packages]);
  writeFileSync(stamp, packages.join(" "));
  return join(CONDA_PREFIX, "bin");
}

async function download(javaBin: string): Promise<void> {
  console.error("Downloading Apache Kafka into .toolchain/kafka");
  const repository = join(HOME, "maven");
  const flags = [`-Dmaven.repo.local=${repository}`, "-DincludeScope=runtime", `-DoutputDirectory=${LIBS}`];
  // Maven takes the Java that comes first on the path, unless JAVA_HOME names another.
  const env = { PATH: [javaBin, TOOL_ENVIRONMENT.PATH].join(delimiter), JAVA_HOME: "" };
  rmSync(LIBS, { recursive: true, force: true });
  await run(["mvn", "--batch-mode", "--quiet", "--file", POM, ...flags, COPY_DEPENDENCIES], { env });
  rmSync(repository, { recursive: true });
}
