import type { Config } from "./config.ts";
import { Network } from "./network.ts";
import { freePort, HOST } from "./ports.ts";
import { newSecrets } from "./secrets.ts";
import type { Servers } from "./servers.ts";
import { type Site, type SiteOptions, startSite } from "./site.ts";

export interface RegionOptions extends SiteOptions {
  servers: Partial<Servers>;
}

export interface Region {
  name: string;
  site: Site;
  /** The way by which the other regions reach its first origin. */
  inbound: Network;
  /** Where that way begins. */
  url: string;
}

/** Starts sites with the same secrets, each of which follows all the others over a link that takes `delayMs` each way. */
export async function startRegions(regions: Record<string, RegionOptions>, delayMs = 0): Promise<Region[]> {
  const [secrets, names] = [newSecrets(), Object.keys(regions)];
  const ports = await Promise.all(names.map(() => freePort()));
  const urls = ports.map((port) => `http://${HOST}:${port}`);
  const start = async (name: string, index: number): Promise<Region> => {
    const { servers, ...options } = regions[name];
    const follow = urls.toSpliced(index, 1).map((url) => ({ url, token: secrets.service }));
    const config = { ...options.config, changes: { region: name, follow, ...(options.config?.changes as Config) } };
    const [site, inbound] = [await startSite(servers, { ...options, secrets, config }), new Network(delayMs)];
    await inbound.link(HOST, ports[index], Number(new URL(site.client.url).port));
    return { name, site, inbound, url: urls[index] };
  };
  return Promise.all(names.map(start));
}

/** Cuts the ways into these regions. Returns the function that heals them. */
export function cutOff(regions: readonly Region[]): () => void {
  const healers = regions.map(({ inbound }) => inbound.cut());
  return () => healers.forEach((heal) => heal());
}

export async function stopRegions(regions: readonly Region[]): Promise<void> {
  for (const { inbound } of regions) inbound.close();
  await Promise.all(regions.flatMap(({ site }) => site.origins.map((origin) => origin.kill())));
}
