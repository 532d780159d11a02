import { readFileSync } from "node:fs";
import { join } from "node:path";
import { HOST, ROOT, run, type Site } from "../stack/index.ts";

const SCRIPT = join(ROOT, "deploy/back-to-format-1.sql");

/** Runs the way back as the runbook says to, through MySQL's own client. */
export async function goBack(site: Site): Promise<void> {
  const server = [`--host=${HOST}`, `--port=${site.servers.mysql.port}`, "--user=root"];
  await run(["sh", "-c", 'exec "$@" <"$0"', SCRIPT, "mysql", "--no-defaults", ...server, site.name]);
}

export function statementsOfWayBack(): string[] {
  return readFileSync(SCRIPT, "utf8")
    .split(/(?<=;)\n/)
    .slice(0, -1);
}
