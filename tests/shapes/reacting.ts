// Reactions and lists, as every shape must have them.

import assert from "node:assert/strict";
import { type Edge, eventuallyEqual, fresh, type LikeResult, type Site, together } from "../../tools/stack/index.ts";
import { assertProblem, numbered } from "../origin/rig.ts";
import { importText } from "../origin/transfer.ts";

const HOUR_MS = 3_600_000;

export async function checkReactions(site: Site, edge: Edge): Promise<void> {
  const doors = [edge, ...site.origins].map(({ client }) => client);
  for (const door of doors) {
    const post = fresh();
    const react = async (said: object) => (await door.react(post, "ann", said, "votes")).json();
    const clapped = { count: 1, reactions: { up: 0, down: 0, clap: 3 }, score: 3 };
    const clap = { reaction: "clap", amount: 3 };
    assert.deepEqual(await react(clap), { liked: true, changed: true, ...clap, ...clapped });
    assert.deepEqual(await react(clap), { liked: true, changed: false, ...clap, ...clapped });
    assert.partialDeepStrictEqual(await react({}), { changed: true, reaction: "up", amount: 1, count: 1, score: 1 });
    assert.partialDeepStrictEqual(await react({ reaction: "down" }), { reactions: { up: 0, down: 1 }, score: -2 });
    const own = await door.call("GET", `/v1/me/liked/votes?id=${post}&id=b`, { token: door.token("ann") });
    assert.deepEqual(own.json(), {
      liked: { [post]: true, b: false },
      mine: { [post]: { reaction: "down", amount: 1 }, b: null },
    });
    await eventuallyEqual(async () => (await door.call("GET", `/v1/counts/votes?id=${post}`)).json(), {
      counts: { [post]: 1 },
      reactions: { [post]: { up: 0, down: 1, clap: 0 } },
      scores: { [post]: -2 },
    });
    assertProblem(await door.react(post, "ann", { reaction: "wow" }, "votes"), 400, /one of up, down, clap/);
    assertProblem(await door.react(post, "ann", { amount: 6 }, "votes"), 400, /from 1 to 5/);
    assertProblem(await door.react(post, "ann", { reaction: "up" }), 400, /no reactions/);
    assert.partialDeepStrictEqual((await door.like(post, "ann", false, "votes")).json(), { count: 0, score: 0 });
  }

  const [post, users] = [fresh(), numbered("voter", 24)];
  await together(users.length, async (index) => {
    for (let turn = 0; turn <= 6; turn++) {
      const reaction = (index + turn) % 3 === 0 ? "up" : "down";
      const reply = await doors[(index + turn) % doors.length].react(post, users[index], { reaction }, "votes");
      const { count, reactions } = reply.json<LikeResult>();
      assert.equal(reactions && reactions.up + reactions.down, count, "a voter is under both or neither");
    }
  });
  const expected = { count: 24, reactions: { up: 8, down: 16, clap: 0 }, score: -24 };
  for (const door of doors) await eventuallyEqual(() => door.tally(post, "votes"), expected);
}

export async function checkLists(site: Site, edge: Edge): Promise<void> {
  const likes: [id: string, hoursAgo: number, reaction: string, users: number][] = [
    ["classic", 2000, "up", 9],
    ["monthly", 400, "up", 6],
    ["weekly", 60, "up", 5],
    ["hated", 5, "down", 4],
    ["today", 5, "up", 2],
  ];
  const rows = likes.flatMap(([id, hoursAgo, reaction, users]) => {
    const at = new Date(Date.now() - hoursAgo * HOUR_MS).toISOString();
    return numbered("old", users).map((user) => `trends,${id},${user},${at},${reaction}\n`);
  });
  await importText(site, `ns,id,user,at,reaction\n${rows.join("")}`);
  await importText(site, "ns,id,count\ntrends,based,7\n");
  (await edge.client.react("today", "ann", { reaction: "clap", amount: 5 }, "trends")).ok();
  // These leave the windows that their likes were in, and not the hour.
  (await edge.client.like("weekly", "old0", false, "trends")).ok();
  (await edge.client.react("monthly", "old0", { reaction: "down" }, "trends")).ok();
  await site.client.drain();

  const lists = {
    "": "classic 9, based 7, monthly 6, hated 4, weekly 4, today 3",
    "window=1h": "today 1",
    "window=24h": "hated 4, today 3",
    "window=7d": "hated 4, weekly 4, today 3",
    "window=30d&limit=2": "monthly 6, hated 4",
    "by=score": "classic 9 9, based 7 7, today 3 7, weekly 4 4, monthly 6 3, hated 4 -8",
    "by=score&window=24h": "today 3 7, hated 4 -8",
  };
  for (const { client } of [edge, ...site.origins]) {
    for (const [query, expected] of Object.entries(lists)) {
      const { top } = (await client.call("GET", `/v1/top/trends?${query}`)).json<{ top: Record<string, string>[] }>();
      const entries = top.map(({ id, count, score = "" }) => `${id} ${count} ${score}`.trim());
      assert.equal(entries.join(", "), expected, query);
    }
    assertProblem(await client.call("GET", "/v1/top/trends?window=2h"), 400, /1h, 24h, 7d/);
    assert.equal((await client.call("GET", "/v1/top/trends?since=today")).headers.get("seawall-ignored"), "since");
  }
}

export async function checkFriends({ client, origins }: Site): Promise<void> {
  const [ids, users] = [numbered(fresh(), 50), numbered("friend", 200)];
  const reader = origins[origins.length - 1].client;
  const likers = async () => (await reader.service("/v1/batch/likers", { ns: "posts", ids, users })).json();
  const nobody = Object.fromEntries(ids.map((id) => [id, []]));
  await client.likeAll(ids[0], [...users, "stranger"]);
  await client.batch([{ ns: "posts", id: ids[1], user: users[0], visitor: true, liked: true }]);
  assert.deepEqual(await likers(), { likers: { ...nobody, [ids[0]]: users } });
  await client.likeAll(ids[0], users.slice(1), false);
  (await client.like(ids[49], users[199])).ok();
  assert.deepEqual(await likers(), { likers: { ...nobody, [ids[0]]: [users[0]], [ids[49]]: [users[199]] } });
  const tooMany = { ns: "posts", ids: [...ids, "more"], users };
  assert.match((await reader.service("/v1/batch/likers", tooMany)).detail, /10,?000/);
}
