// The last release that wrote format 1: its binary and its Worker, and how to run that Worker.

import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { copyWorker } from "../stack/build.ts";
import { Edge, edgeSettings } from "../stack/edge.ts";
import { Client, Failure, freePort, HOST, type Origin, ROOT, run, scratchPlace } from "../stack/index.ts";

export const RELEASE = "e17ea83";
const SOURCES = join(ROOT, ".toolchain", `release-${RELEASE}`);

async function sources(): Promise<string> {
  if (existsSync(SOURCES)) return SOURCES;
  const [draft, archive] = [`${SOURCES}.new`, join(scratchPlace().folder, "sources.tar")];
  await run(["git", "archive", `--output=${archive}`, RELEASE]);
  rmSync(draft, { recursive: true, force: true });
  mkdirSync(draft);
  await run(["tar", "-xf", archive, "-C", draft]);
  renameSync(draft, SOURCES);
  return SOURCES;
}

function existing(path: string): string {
  if (!existsSync(path)) throw new Failure(`${path} does not exist`);
  return resolve(path);
}

/** The binary that is given, or a build from git history. */
export async function releasedBinary(given?: string): Promise<string> {
  if (given) return existing(given);
  const flags = ["--locked", "--release", "--target-dir=target", "-p", "seawall-origin", "--features=kafka"];
  await run(["cargo", "build", ...flags], { cwd: await sources(), show: "stderr" });
  return join(SOURCES, "target/release/seawall");
}

/** The folder of a built Worker: the one that is given, or a build from git history. */
export async function releasedWorker(given?: string): Promise<string> {
  if (given) return existing(given);
  await run(["worker-build", "--profile", "edge"], { cwd: join(await sources(), "edge"), show: "stderr" });
  return join(SOURCES, "edge/build");
}

/** Like `startEdge`, with a Worker that is already built. */
export async function startReleasedEdge(worker: string, origin: Origin): Promise<Edge> {
  const [{ folder }, port] = [scratchPlace(), await freePort()];
  const { config, secrets } = edgeSettings({ origins: [origin], secrets: origin.client.secrets });
  const file = join(folder, "wrangler.json");
  copyWorker(worker, folder);
  writeFileSync(file, JSON.stringify({ ...config, vars: { ...config.vars, ...secrets } }));
  writeFileSync(join(folder, ".dev.vars"), "");
  const command = ["node", join(ROOT, "tools/stack/miniflare-host.ts"), file, `${port}`] as const;
  const client = new Client(`http://${HOST}:${port}`, origin.client.secrets);
  return new Edge({ name: "edge", folder, cwd: folder, command, env: { TMPDIR: folder } }, client).start();
}
