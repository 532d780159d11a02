import { buildOrigin, buildWorker } from "./build.ts";
import { type Edge, type EdgeOptions, startEdge } from "./edge.ts";
import { scratchPlace } from "./place.ts";
import type { Process } from "./process.ts";
import { type Servers, type ServersOptions, startServers } from "./servers.ts";
import { type Site, type SiteOptions, startSite } from "./site.ts";

export interface StackOptions extends ServersOptions, SiteOptions {
  edge?: Omit<EdgeOptions, "place">;
  /** Told of each step as it begins. */
  progress?: (step: string) => void;
}

/** Every tier, from the edge to MySQL. */
export interface Stack extends Servers {
  readonly site: Site;
  readonly edge: Edge;
  processes(): Process[];
}

export async function startStack(options: StackOptions = {}): Promise<Stack> {
  const { place = scratchPlace(), progress } = options;
  progress?.("Building the origin");
  await buildOrigin({ kafka: Boolean(options.kafka) });
  progress?.("Building the Worker");
  await buildWorker();
  progress?.(options.kafka ? "Starting MySQL, Redis and Kafka" : "Starting MySQL and Redis");
  const servers = await startServers({ ...options, place });
  progress?.("Starting the origin");
  const site = await startSite(servers, { ...options, place });
  progress?.("Starting the edge");
  const edge = await startEdge(site, { ...options.edge, place });

  const stores = [...servers.redis.nodes, servers.mysql, ...(servers.kafka ? [servers.kafka] : [])];
  const processes = (): Process[] => [edge, ...site.origins, ...stores];
  return {
    ...servers,
    site,
    edge,
    processes,
    async stop() {
      // An origin that shuts down still needs Redis and MySQL to answer what it accepted.
      for (const process of processes()) process.thaw();
      await edge.stop();
      await site.stop();
      await servers.stop();
    },
  };
}
