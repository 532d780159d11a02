// Serves a Worker under miniflare: `node miniflare-host.ts <wrangler.json> <port>`.
// It is a process of its own so that workerd can be frozen and killed, and is never orphaned.

import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { parseEnv } from "node:util";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { WORKER_FILES } from "./build.ts";
import type { WranglerConfig } from "./edge.ts";
import { HOST } from "./ports.ts";

const [configFile, port] = process.argv.slice(2);
const folder = dirname(configFile);
const config: WranglerConfig = JSON.parse(readFileSync(configFile, "utf8"));
const secrets = parseEnv(readFileSync(join(folder, ".dev.vars"), "utf8")) as Record<string, string>;
const [script, wasm] = WORKER_FILES;

const miniflare = new Miniflare(
  convertV4MiniflareOptions({
    host: HOST,
    port: Number(port),
    cf: false,
    modulesRoot: folder,
    modules: [
      { type: "ESModule", path: join(folder, script) },
      { type: "CompiledWasm", path: join(folder, wasm) },
    ],
    compatibilityDate: config.compatibility_date,
    compatibilityFlags: config.compatibility_flags,
    bindings: { ...config.vars, ...secrets },
    ratelimits: Object.fromEntries((config.ratelimits ?? []).map(({ name, ...limit }) => [name, limit])),
  }),
);
await miniflare.ready;
