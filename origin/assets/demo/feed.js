// Shows the posts that the item `posts/demo-feed` lists.

/** @typedef {{ title: string, text: string, hue: number }} Post */

/** @type {Record<string, string>} */
const TIERS = { isolate: "the edge", region: "the regional cache", origin: "the origin", redis: "Redis" };

/** @type {(selector: string, root?: ParentNode) => HTMLElement} */
const find = (selector, root = document) => /** @type {HTMLElement} */ (root.querySelector(selector));

/** @param {string} text */
function notify(text) {
  Object.assign(find("#notice"), { textContent: text, hidden: !text });
}

/** @type {(id: string) => Promise<{ item: any, tier?: string }>} */
async function readItem(id) {
  const reply = await fetch(`/v1/items/posts/${encodeURIComponent(id)}`, { cache: "no-store" });
  const item = await reply.json();
  if (!reply.ok) throw new Error(`posts/${id}: ${item.detail}`);
  // Caches are listed from Redis outwards, so the last hit is the one that answered.
  const hit = [...(reply.headers.get("cache-status") ?? "").matchAll(/seawall-(\w+); hit/g)].at(-1);
  return { item, tier: hit && TIERS[hit[1]] };
}

/** @type {(id: string, index: number, database: string) => Promise<HTMLElement>} */
async function loadPost(id, index, database) {
  /** @type {{ item: Post, tier?: string }} */
  const { item, tier = database } = await readItem(id);
  const card = find("article", document.importNode(/** @type {HTMLTemplateElement} */ (find("#post")).content, true));
  card.style.setProperty("--hue", `${item.hue}`);
  card.style.setProperty("--shift", `${(0.8 + index * 0.37) % 1}`);
  find("h2", card).textContent = item.title;
  for (const [at, text] of item.text.split("`").entries()) {
    find("p", card).append(at % 2 ? Object.assign(document.createElement("code"), { textContent: text }) : text);
  }
  find("small", card).textContent = `Read from ${tier}`;
  find("seawall-like", card).setAttribute("subject", id);
  find("seawall-like", card).setAttribute("label", `Like: ${item.title}`);
  return card;
}

document.addEventListener("seawall-change", () => notify(""));
document.addEventListener("seawall-error", (event) => {
  notify(`That click was not saved: ${/** @type {CustomEvent} */ (event).detail.message}`);
});

try {
  /** @type {{ posts: string[], database?: string }} */
  const { posts, database = "MySQL" } = (await readItem("demo-feed")).item;
  find("#feed").append(...(await Promise.all(posts.map((id, index) => loadPost(id, index, database)))));
} catch (error) {
  notify(`The sample posts could not be read (${/** @type {Error} */ (error).message}).`);
}
