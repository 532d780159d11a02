// Installs a program into a folder of its own in .toolchain, when it is first needed. None of this needs root.

import { existsSync, globSync, mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { run } from "./child.ts";
import { Failure } from "./failure.ts";
import { withLock } from "./lock.ts";
import { type Environment, ROOT, TOOL_ENVIRONMENT } from "./paths.ts";

const OTHER_INSTALL_MS = 30 * 60_000;

/** The folder `name`, which `install` makes unless it has already succeeded with these `pins`. */
export function installed(name: string, pins: string, install: (home: string) => Promise<unknown>): Promise<string> {
  const home = join(realpathSync(join(ROOT, ".toolchain")), name);
  const stamp = `${home}.pins`;
  return withLock(home, OTHER_INSTALL_MS, async () => {
    if (existsSync(stamp) && readFileSync(stamp, "utf8") === pins) return home;
    console.error(`Installing ${name} into .toolchain`);
    for (const path of [stamp, home]) rmSync(path, { recursive: true, force: true });
    await install(home);
    writeFileSync(stamp, pins);
    return home;
  });
}

/** The folder that has `program`, of those on the path. */
export function onPath(program: string): string | undefined {
  return TOOL_ENVIRONMENT.PATH.split(delimiter).find((folder) => existsSync(join(folder, program)));
}

/** The folder with the programs of these packages from conda-forge. */
export async function fromConda(name: string, ...packages: string[]): Promise<string> {
  const prefix = await installed(name, packages.join(" "), (home) => {
    const conda = ["micromamba", "mamba", "conda"].find(onPath) ?? process.env.MAMBA_EXE ?? process.env.CONDA_EXE;
    if (!conda) throw new Failure(`install micromamba, which is needed to install ${name}`);
    const source = ["--override-channels", "--channel=conda-forge"];
    return run([conda, "create", "--yes", "--quiet", `--prefix=${home}`, ...source, ...packages]);
  });
  return join(prefix, "bin");
}

/**
 * Unpacks packages of this machine's Debian or Ubuntu, with the libraries that it lacks. Installing them would start
 * servers. Their programs are under `root`, and need `env`.
 */
export async function fromDebian(name: string, ...packages: string[]): Promise<{ root: string; env: Environment }> {
  const root = await installed(name, packages.join(" "), async (home) => {
    const apt = join(home, "apt");
    for (const folder of ["lists/partial", "archives/partial"]) mkdirSync(join(apt, folder), { recursive: true });
    const options = [`Dir::State::Lists=${apt}/lists`, `Dir::Cache=${apt}`, "Debug::NoLocking=1"];
    const aptGet = ["apt-get", "-qq", ...options.flatMap((option) => ["-o", option])] as const;
    await run([...aptGet, "update"]);
    await run([...aptGet, "install", "--download-only", "--reinstall", "--no-install-recommends", ...packages]);
    for (const file of globSync(join(apt, "archives/*.deb"))) await run(["dpkg-deb", "--extract", file, home]);
    rmSync(apt, { recursive: true });
  });
  const libraries = new Set(globSync(join(root, "{,usr/}lib/*-linux-gnu/*.so*")).map((file) => dirname(file)));
  return { root, env: { LD_LIBRARY_PATH: [...libraries].join(delimiter) } };
}
