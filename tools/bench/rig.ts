import { rmSync } from "node:fs";
import {
  type Origin,
  type Place,
  type Process,
  scratchPlace,
  type Servers,
  type ServersOptions,
  type Site,
  type SiteOptions,
  startServers,
  startSite,
} from "../stack/index.ts";
import { processesOf } from "../stack/servers.ts";
import type { Plan, Sample, Side } from "./method.ts";

/** New servers and a site in the default configuration, for one benchmark. */
export interface Rig extends Servers {
  readonly place: Place;
  readonly site: Site;
  /** The first origin. */
  readonly origin: Origin;
  /** Waits for a peer to start, and ends it with the rig. */
  own<T extends Process>(starting: Promise<T>): Promise<T>;
}

/** Seawall's side of a benchmark, for which any build or shape will do. */
export interface Workload<T extends Sample = Sample> {
  unit: string;
  seconds: number;
  /** Stores what the side needs in the rig's site. */
  prepare(rig: Rig, plan: Plan): Promise<Side<T>>;
}

export async function withRig<T>(
  options: SiteOptions & Pick<ServersOptions, "mysqlEngine">,
  work: (rig: Rig) => Promise<T>,
): Promise<T> {
  const place = scratchPlace();
  const servers = await startServers({ place, mysqlEngine: options.mysqlEngine });
  const owned: Process[] = [...processesOf(servers.mysql), ...servers.redis.nodes];
  try {
    const site = await startSite(servers, { ...options, place });
    owned.push(...site.origins);
    return await work({
      ...servers,
      place,
      site,
      origin: site.origins[0],
      async own(starting) {
        const server = await starting;
        owned.push(server);
        return server;
      },
    });
  } finally {
    await Promise.all(owned.map((server) => server.kill()));
    // A run leaves gigabytes, which must not pile up until the last benchmark ends.
    if (!process.env.SEAWALL_KEEP) rmSync(place.folder, { recursive: true, force: true, maxRetries: 3 });
  }
}
