import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { copyWorker } from "../../stack/build.ts";
import { edgeSettings } from "../../stack/edge.ts";
import { buildWorker, ROOT } from "../../stack/index.ts";
import type { Target } from "../load/wrk.ts";
import type { Rig } from "../rig.ts";
import { startHttpPeer } from "./http-peer.ts";
import { copyPeerFile } from "./files.ts";

const EMPTY_WORKER = "tools/bench/peers/empty-worker";

export function buildEmptyWorker(): Promise<string> {
  copyFileSync(join(ROOT, "Cargo.lock"), join(ROOT, EMPTY_WORKER, "Cargo.lock"));
  return buildWorker(EMPTY_WORKER);
}

/** Runs the Worker built in the folder `build` under `workerd serve`, with the settings of wrangler.toml. */
export function startWorkerd(rig: Rig, name: string, build: string): Promise<Target> {
  const folder = join(rig.place.folder, name);
  copyWorker(build, folder);
  copyPeerFile("workerd-cache.js", folder);
  copyPeerFile("workerd-rate-limit.js", folder);

  const { config, secrets } = edgeSettings(rig.site);
  const quote = JSON.stringify;
  const texts = Object.entries({ ...config.vars, ...secrets }).map(
    ([key, text]) => `(name = "${key}", text = ${quote(text)})`,
  );
  const limits = (config.ratelimits ?? []).map((limit) => {
    const rule = `(name = "rule", json = ${quote(quote(limit.simple))})`;
    return `(name = "${limit.name}", wrapped = (moduleName = "bench:rate-limit", innerBindings = [${rule}]))`;
  });
  const settings = {
    date: config.compatibility_date,
    flags: quote(config.compatibility_flags ?? []),
    bindings: [...texts, ...limits].join(", "),
  };
  return startHttpPeer(rig, name, (port) => [
    "workerd",
    "serve",
    copyPeerFile("workerd.capnp", folder, { ...settings, port }),
  ]);
}
