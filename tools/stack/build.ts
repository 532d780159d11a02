import { createHash } from "node:crypto";
import { copyFileSync, existsSync, globSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { run } from "./child.ts";
import { Failure } from "./failure.ts";
import { withLock } from "./lock.ts";
import { ROOT } from "./paths.ts";

const OTHER_BUILD_MS = 30 * 60_000;
const WORKER_INPUTS = ["shared/**", "Cargo.toml", "Cargo.lock", "environment.yml", "package-lock.json", "x"];

/** The files of a built Worker, the entry point first. */
export const WORKER_FILES = ["index.js", "index_bg.wasm"] as const;

let origin: { binary: Promise<string>; kafka: boolean } | undefined;

/**
 * The `seawall` binary: the one that SEAWALL_BIN names, or a build of this checkout. The first call chooses the
 * profile. Once it has been asked for with the `kafka` feature, that build serves every later call.
 */
export function buildOrigin({ kafka = false, profile = "release" } = {}): Promise<string> {
  if (!origin || (kafka && !origin.kafka)) origin = { binary: findOrigin(kafka, profile), kafka };
  return origin.binary;
}

async function findOrigin(kafka: boolean, profile: string): Promise<string> {
  const given = process.env.SEAWALL_BIN;
  if (given) {
    if (!existsSync(given)) throw new Failure(`SEAWALL_BIN names ${given}, which does not exist`);
    return resolve(given);
  }
  const features = kafka ? ["--features", "kafka"] : [];
  await run(["cargo", "build", `--profile=${profile}`, "-p", "seawall-origin", ...features], { show: "stderr" });
  const metadata = JSON.parse(await run(["cargo", "metadata", "--no-deps", "--format-version=1"]));
  return join(metadata.target_directory, profile, "seawall");
}

/** Builds the Worker in the folder `crate`, unless its sources are unchanged, and returns the output folder. */
export async function buildWorker(crate = "edge"): Promise<string> {
  const output = join(ROOT, crate, "build");
  const stamp = join(output, ".sources");
  // Two builds at once would write over each other's output.
  return withLock(output, OTHER_BUILD_MS, async () => {
    const sources = hashSources(crate);
    if (existsSync(stamp) && readFileSync(stamp, "utf8") === sources) return output;
    rmSync(stamp, { force: true });
    await run(["worker-build", "--profile", "edge"], { cwd: join(ROOT, crate), show: "stderr" });
    writeFileSync(stamp, sources);
    return output;
  });
}

/** Copies a built Worker to the folder that it will run from, so that a later build does not change it. */
export function copyWorker(build: string, folder: string): void {
  mkdirSync(folder, { recursive: true });
  for (const file of WORKER_FILES) copyFileSync(join(build, file), join(folder, file));
}

function hashSources(crate: string): string {
  const hash = createHash("sha256");
  const exclude = [`${crate}/build`, `${crate}/target`, `${crate}/Cargo.lock`];
  for (const name of globSync([`${crate}/**`, ...WORKER_INPUTS], { cwd: ROOT, exclude }).toSorted()) {
    const path = join(ROOT, name);
    if (statSync(path).isFile()) hash.update(`${name}\0`).update(readFileSync(path));
  }
  return hash.digest("hex");
}
