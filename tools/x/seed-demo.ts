import { join } from "node:path";
import posts from "../../origin/assets/demo/posts.json" with { type: "json" };
import { readConfig } from "../stack/config.ts";
import { type Config, type OriginClient, ROOT } from "../stack/index.ts";

/** The item in which the demo page finds the ids of its posts. */
const FEED = "demo-feed";

/** The post that `./x surge` makes go viral. */
export const VIRAL_POST = posts[0].id;

/** Those of `seawall demo`, in which the page shows votes, reactions and claps. */
export const DEMO_NAMESPACES = readConfig(join(ROOT, "origin/src/cli/demo/demo.toml")).namespaces as Config;

/** Adds the demo's posts and likes, unless an earlier run has. */
export async function seedDemo(client: OriginClient): Promise<void> {
  if ((await client.item(FEED)).status === 200) return;
  const { ledger, live_tier: liveTier } = await client.status();
  await Promise.all(
    posts.map(async ({ id, likes, without_redis: withoutRedis, ...post }) => {
      const users = Array.from({ length: likes }, (_, index) => `sample-${index}`);
      const item = { ...post, ...(liveTier === "none" && withoutRedis) };
      await Promise.all([client.putItem(id, item), client.likeAll(id, users)]);
    }),
  );
  // Written last, so that a run that was interrupted is repeated.
  await client.putItem(FEED, { posts: posts.map(({ id }) => id), database: ledger === "sqlite" ? "SQLite" : "MySQL" });
}
