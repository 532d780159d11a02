// Shows the posts that the item `posts/demo-feed` lists.

import { keepTrending } from "./trending.js";

/** @typedef {{ title: string, text: string, hue: number }} Post */

/** @type {Record<string, string>} */
const TIERS = { isolate: "the edge", region: "the regional cache", origin: "the origin", redis: "Redis" };

/** @type {(selector: string, root?: ParentNode) => HTMLElement} */
const find = (selector, root = document) => /** @type {HTMLElement} */ (root.querySelector(selector));

const RETRY_MS = 2_000;
/** @type {Map<string, string>} */
const titles = new Map();

/** @type {(id: string) => Promise<{ item: any, tier?: string }>} */
async function readItem(id) {
  const reply = await fetch(`/v1/items/posts/${encodeURIComponent(id)}`, { cache: "no-store" });
  const item = await reply.json();
  if (!reply.ok) throw new Error(item.detail);
  // Caches are listed from Redis outwards, so the last hit is the one that answered.
  const hit = [...(reply.headers.get("cache-status") ?? "").matchAll(/seawall-(\w+); hit/g)].at(-1);
  return { item, tier: hit && TIERS[hit[1]] };
}

/** Tries until it can be read. @type {(id: string, onFailure: () => void) => ReturnType<typeof readItem>} */
async function insist(id, onFailure) {
  for (;;) {
    try {
      return await readItem(id);
    } catch {
      onFailure();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

/** Its card is there at once, so that one post which fails holds no other up. @type {(id: string, index: number, database: string) => Promise<void>} */
async function addPost(id, index, database) {
  const card = find("article", document.importNode(/** @type {HTMLTemplateElement} */ (find("#post")).content, true));
  card.style.setProperty("--shift", `${(0.8 + index * 0.37) % 1}`);
  find("seawall-like", card).setAttribute("subject", id);
  find("#feed").append(card);

  const explain = () =>
    (find("p", card).textContent = "This post cannot be read right now. It will appear when it can.");
  /** @type {{ item: Post, tier?: string }} */
  const { item, tier = database } = await insist(id, explain);
  titles.set(id, item.title);
  card.style.setProperty("--hue", `${item.hue}`);
  find("h2", card).textContent = item.title;
  const code = (/** @type {string} */ textContent) => Object.assign(document.createElement("code"), { textContent });
  find("p", card).replaceChildren(...item.text.split("`").map((text, at) => (at % 2 ? code(text) : text)));
  find("small", card).textContent = `Read from ${tier}`;
  find("seawall-like", card).setAttribute("label", `Like: ${item.title}`);
}

/** @type {{ posts: string[], database?: string }} */
const { posts, database = "MySQL" } = (await insist("demo-feed", () => (find("#notice").hidden = false))).item;
find("#notice").hidden = true;
for (const [index, id] of posts.entries()) void addPost(id, index, database);
void keepTrending(find("#trending ol"), titles);
