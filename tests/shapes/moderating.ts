// Moderation, as every shape must have it.

import assert from "node:assert/strict";
import { type Edge, eventually, eventuallyEqual, fresh, type Site } from "../../tools/stack/index.ts";
import { assertProblem, numbered, visitorToken } from "../origin/rig.ts";
import { csv, importText } from "../origin/transfer.ts";
import { Fans } from "./rig.ts";

/** More than a job takes in one step. */
const MANY = 600;

interface UserRecord {
  likes: { ns: string; id: string; at: string; reaction?: string }[];
}

export async function checkAdoption({ client }: Site, edge: Edge): Promise<void> {
  const [both, own, user, visitor] = [fresh(), fresh(), fresh(), await visitorToken(edge.client)];
  (await client.like(both, user)).ok();
  for (const path of [`posts/${both}`, `votes/${own}?reaction=down`]) {
    (await edge.client.call("PUT", `/v1/likes/${path}`, { token: visitor })).ok();
  }
  const [liker] = (await eventually(async () => {
    const { likers } = (await client.admin("GET", `/admin/likers/votes/${own}`)).json<{ likers: { at: string }[] }>();
    return likers.length > 0 && likers;
  })) as { at: string }[];
  const adopt = (token: string, visitor_token: string) =>
    edge.client.call("POST", "/v1/me/adopt", { token, body: { visitor_token } });
  assert.deepEqual((await adopt(client.token(user), visitor)).json(), { moved: 2, more: false });
  assert.deepEqual((await adopt(client.token(user), visitor)).json(), { moved: 0, more: false });
  const { likes } = (await client.admin("GET", `/admin/users/${user}`)).json<UserRecord>();
  assert.partialDeepStrictEqual(likes, [{ id: own, at: liker.at, reaction: "down" }, { id: both }]);
  await eventuallyEqual(async () => [await client.count(both), await client.count(own, "votes")], [1, 1]);
  // Neither a user's likes nor a forged visitor's can be taken.
  for (const other of [client.token("ann"), `${visitor}x`])
    assert.ok((await adopt(client.token(user), other)).status >= 400);
  assert.equal((await adopt(visitor, visitor)).status, 403);
}

/** Together, since each job waits a few seconds before it begins. */
export async function checkModeration(site: Site, edge: Edge): Promise<void> {
  await Promise.all(
    [checkMerge, checkRemoval, checkRollback, checkBan, checkErasure].map((check) => check(site, edge)),
  );
  await site.client.drain();
  assert.equal((await site.client.status()).jobs, 0);
}

async function checkMerge(site: Site, edge: Edge): Promise<void> {
  const { client } = site;
  const [into, users, fans] = [fresh(), numbered("both", MANY), new Fans(site.origins[site.origins.length - 1].client)];
  try {
    await importText(site, `ns,id,count\nposts,${fans.post},1000\n`);
    await client.likeAll(into, users);
    await client.likeAll(fans.post, users.slice(1));
    // The latest click on either stands.
    await client.likeAll(fans.post, [users[0]], false);
    await client.likeAll(into, [users[1]], false);
    await client.finished(await client.startJob("POST", `/admin/subjects/posts/${fans.post}/merge`, { into }));
    await fans.untilMore(20);
  } finally {
    await fans.stop();
  }
  assert.deepEqual(fans.inDoubt, []);
  const expected = [...users.slice(2), ...fans.acknowledged].toSorted();
  await eventuallyEqual(() => client.likers(into), expected);
  for (const door of [edge, ...site.origins].map((each) => each.client)) {
    for (const id of [into, fans.post]) await eventuallyEqual(() => door.count(id), expected.length + 1000);
    assert.equal(await door.liked(fans.post, users[2]), true);
  }
  assertProblem(
    await client.admin("POST", `/admin/subjects/posts/${into}/merge`, { into: fans.post }),
    409,
    /stands for/,
  );
}

async function checkRemoval(site: Site): Promise<void> {
  const [{ client }, post] = [site, fresh()];
  await importText(site, `ns,id,count\nposts,${post},50\n`);
  await client.likeAll(post, numbered("fan", MANY));
  assert.equal(await client.finished(await client.startJob("DELETE", `/admin/subjects/posts/${post}`)), MANY);
  await eventuallyEqual(() => client.count(post), 0);
  assert.deepEqual((await client.like(post, "fan0")).json(), { liked: true, changed: true, count: 1 });
}

async function checkRollback(site: Site): Promise<void> {
  const { client } = site;
  const row = (index: number): string =>
    `waves,${index % 2},u${index},2024-05-01T1${index % 3}:00:00Z,${index % 5 > 0},down`;
  await importText(site, csv("ns,id,user,at,visitor,reaction", 3 * MANY, row));
  const wave = { ns: "waves", from: "2024-05-01T10:30:00Z", to: "2024-05-01T11:00:00Z", visitors_only: true };
  assert.deepEqual((await client.admin("POST", "/admin/rollback", { ...wave, id: "0", dry_run: true })).json(), {
    likes: 240,
  });
  assert.equal(await client.finished(await client.startJob("POST", "/admin/rollback", wave)), 480);
  const left = { count: 660, reactions: { up: 0, down: 660, clap: 0 }, score: -1320 };
  for (const id of ["0", "1"]) await eventuallyEqual(() => client.tally(id, "waves"), left);
}

async function checkBan(site: Site, edge: Edge): Promise<void> {
  const [{ client, origins }, bot, racer, ids] = [site, fresh(), fresh(), numbered(fresh(), MANY)];
  const likeAll = (user: string) => client.batch(ids.map((id) => ({ ns: "posts", id, user, liked: true })));
  const stored = async (user: string) =>
    (await site.sql("SELECT id FROM likes WHERE user = ? AND liked", [user])).length;
  await likeAll(bot);
  // Those that an outbox still holds are stored as unlikes, so the job does not count them.
  await client.drain();
  assert.equal(await stored(bot), MANY);
  await likeAll(racer);
  const ban = async (user: string) => client.finished(await client.startJob("PUT", `/admin/bans/${user}`));
  assert.equal((await Promise.all([ban(bot), ban(racer)]))[0], MANY);
  assert.deepEqual([await stored(bot), await stored(racer)], [0, 0]);
  for (const door of [edge, ...origins]) assertProblem(await door.client.like(ids[0], bot), 403, /banned/);
  assert.partialDeepStrictEqual(await client.likeAll(ids[0], [bot, "ann"]), [{ error: { status: 403 } }, { count: 1 }]);
  await eventuallyEqual(() => client.count(ids[MANY - 1]), 0);
  (await client.admin("DELETE", `/admin/bans/${bot}`)).ok();
  await eventually(async () => (await edge.client.like(ids[0], bot)).ok());
}

async function checkErasure(site: Site): Promise<void> {
  const [{ client }, user, ids] = [site, fresh(), numbered(fresh(), MANY)];
  await client.batch(ids.map((id, index) => ({ ns: "votes", id, user, liked: index > 0, reaction: "down" })));
  await client.finished(await client.startJob("DELETE", `/admin/users/${user}?erase=true`));
  for (const table of ["likes", "tombstones"]) {
    assert.deepEqual(await site.sql(`SELECT id FROM ${table} WHERE user = ?`, [user]), [], table);
  }
  await eventuallyEqual(() => client.count(ids[1], "votes"), 0);
  assert.partialDeepStrictEqual((await client.like(ids[1], user, true, "votes")).json(), { changed: true, count: 1 });
}
