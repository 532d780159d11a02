// Keeps a table of how many likes each author's posts have, from the change feed.
//
//   SEAWALL_TOKEN=… node likes-by-author.ts http://127.0.0.1:8080 site.db
//
// site.db has the site's own table posts (id, author).

import { DatabaseSync } from "node:sqlite";
import { setTimeout as sleep } from "node:timers/promises";

interface Page {
  changes: { ns: string; id: string; liked: boolean; was_liked: boolean }[];
  next: string;
}

const [origin, file] = process.argv.slice(2);
const site = new DatabaseSync(file, { timeout: 5000 });
site.exec(`CREATE TABLE IF NOT EXISTS author_likes (author TEXT PRIMARY KEY, likes INTEGER NOT NULL);
  CREATE TABLE IF NOT EXISTS feed AS SELECT '' AS cursor`);
const add = site.prepare(`INSERT INTO author_likes SELECT author, ? FROM posts WHERE id = ?
  ON CONFLICT DO UPDATE SET likes = likes + excluded.likes`);

for (;;) {
  const { cursor } = site.prepare("SELECT cursor FROM feed").get()!;
  const headers = { authorization: `Bearer ${process.env.SEAWALL_TOKEN}` };
  const reply = await fetch(`${origin}/v1/changes?limit=1000&wait=30&cursor=${cursor}`, { headers }).catch(() => {});
  if (!reply || reply.status >= 500) {
    await sleep(1000);
    continue;
  }
  if (!reply.ok) throw new Error(await reply.text());
  const { changes, next } = (await reply.json()) as Page;

  // The totals and the cursor move together, so a crash counts nothing twice.
  site.exec("BEGIN IMMEDIATE");
  for (const { ns, id, liked, was_liked } of changes) {
    if (ns === "posts") add.run(Number(liked) - Number(was_liked), id);
  }
  site.prepare("UPDATE feed SET cursor = ?").run(next);
  site.exec("COMMIT");
}
