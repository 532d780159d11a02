import { eventually, type OriginClient, type Site } from "../../tools/stack/index.ts";

export interface HotKey {
  ns: string;
  id: string;
  rate: number;
  replicas: number;
  replicas_wanted: number;
  pinned: boolean;
  until: string | null;
}

export async function hotKeys(client: OriginClient): Promise<HotKey[]> {
  return (await client.admin("GET", "/admin/hot")).json<{ keys: HotKey[] }>().keys;
}

/** Waits until every origin lists exactly these ids as hot. */
export async function untilHot(site: Site, ids: string[]): Promise<void> {
  for (const { client } of site.origins) {
    await eventually(async () => (await hotKeys(client)).map((key) => key.id).join() === ids.join());
  }
}

/** Pins a post, and waits until every origin knows. */
export async function pin(site: Site, id: string, search = ""): Promise<void> {
  (await site.client.admin("PUT", `/admin/hot/posts/${id}${search}`)).ok();
  await untilHot(site, [id]);
}
