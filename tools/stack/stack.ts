import { buildOrigin, buildWorker } from "./build.ts";
import { type Edge, type EdgeOptions, startEdge } from "./edge.ts";
import { scratchPlace } from "./place.ts";
import type { Process } from "./process.ts";
import { processesOf, type Servers, type ServersOptions, type ShapeOptions, startServersOfShape } from "./servers.ts";
import { type Site, type SiteOptions, startSite } from "./site.ts";

export interface StackOptions extends ShapeOptions, Omit<SiteOptions, "redis"> {
  edge?: Omit<EdgeOptions, "place">;
  /** Told of each step as it begins. */
  progress?: (step: string) => void;
}

/** Every tier of one shape, from the edge to the database. */
export interface Stack extends Partial<Servers> {
  readonly site: Site;
  readonly edge: Edge;
  processes(): Process[];
  stop(): Promise<void>;
}

/** The default shape, which has both MySQL and Redis. */
export function startStack(options?: StackOptions & ServersOptions & { database?: "mysql" }): Promise<Stack & Servers>;
export function startStack(options: StackOptions): Promise<Stack>;
export async function startStack(options: StackOptions = {}): Promise<Stack> {
  const { place = scratchPlace(), progress } = options;
  progress?.("Building the origin");
  await buildOrigin({ kafka: Boolean(options.kafka) });
  progress?.("Building the Worker");
  await buildWorker();
  const wanted = { MySQL: options.database !== "sqlite", Redis: options.redis !== false, Kafka: options.kafka };
  const names = Object.entries(wanted).flatMap(([name, isWanted]) => (isWanted ? [name] : []));
  if (names.length > 0) progress?.(`Starting ${new Intl.ListFormat("en-GB").format(names)}`);
  const servers = await startServersOfShape({ ...options, place });
  progress?.("Starting the origin");
  const site = await startSite(servers, { ...options, redis: wanted.Redis, place });
  progress?.("Starting the edge");
  const edge = await startEdge(site, { ...options.edge, place });

  const stores = [...(servers.redis?.nodes ?? []), ...processesOf(servers.mysql), servers.kafka].filter(
    (store) => store !== undefined,
  );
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
