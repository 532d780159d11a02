import type { OriginClient } from "../../stack/index.ts";
import posts from "./posts.json" with { type: "json" };

/** The item in which the demo page finds the ids of its posts. */
const FEED = "demo-feed";

/** The post that `./x surge` makes go viral. */
export const VIRAL_POST = posts[0].id;

/** Adds the demo's posts and likes, unless an earlier run has. */
export async function seedDemo(client: OriginClient): Promise<void> {
  if ((await client.item(FEED)).status === 200) return;
  await Promise.all(
    posts.map(async ({ id, likes, ...post }) => {
      const users = Array.from({ length: likes }, (_, index) => `sample-${index}`);
      await Promise.all([client.putItem(id, post), client.likeAll(id, users)]);
    }),
  );
  // Written last, so that a run that was interrupted is repeated.
  await client.putItem(FEED, { posts: posts.map((post) => post.id) });
}
