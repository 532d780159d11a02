// Whether a site holds exactly what was acknowledged. These use only the API and the commands, so they suit either format.

import assert from "node:assert/strict";
import { type Client, eventuallyEqual, type Origin, together } from "../stack/index.ts";
import { type Acknowledged, escape, type Like, tokenOf, visitorName } from "./acknowledged.ts";

/** Long enough for a consumer group to notice a dead member, on a busy machine. */
const DRAIN_MS = 120_000;

const sorted = <T>(values: T[]): string[] => values.map((value) => JSON.stringify(value)).toSorted();
const grouped = (likes: Like[], key: (like: Like) => unknown[]): Like[][] => [
  ...Map.groupBy(likes, (like) => JSON.stringify(key(like))).values(),
];

function countsOf({ likes, bases }: Acknowledged): { ns: string; id: string; count: number }[] {
  const parts = [...likes.map(({ ns, id, liked }) => ({ ns, id, count: Number(liked) })), ...bases];
  const subjects = [...Map.groupBy(parts, ({ ns, id }) => `${ns}:${id}`).values()];
  return subjects.map((each) => ({ ...each[0], count: each.reduce((sum, { count }) => sum + count, 0) }));
}

async function exported(origin: Origin, ...flags: string[]): Promise<Record<string, unknown>[]> {
  const { status, stdout, stderr } = await origin.cli("export", "--format=jsonl", ...flags);
  assert.equal(status, 0, stderr);
  return stdout.split("\n").flatMap((line) => (line ? [JSON.parse(line)] : []));
}

/** What the edge and the origin answer alike. */
export const PUBLIC_CHECKS: Record<string, (client: Client, acknowledged: Acknowledged) => Promise<unknown>> = {
  async counts(client, acknowledged) {
    const counts = countsOf(acknowledged);
    const read = () => Promise.all(counts.map(async ({ ns, id }) => ({ ns, id, count: await client.count(id, ns) })));
    await eventuallyEqual(read, counts);
  },

  async "top lists"(client, acknowledged) {
    for (const [ns, counts] of Map.groupBy(countsOf(acknowledged), (count) => count.ns)) {
      const top = counts
        .filter(({ count }) => count > 0)
        .map(({ id, count }) => ({ id, count }))
        .toSorted((a, b) => b.count - a.count || Buffer.compare(Buffer.from(a.id), Buffer.from(b.id)));
      await eventuallyEqual(async () => (await client.call("GET", `/v1/top/${ns}?limit=100`)).json(), { top });
    }
  },

  async "own likes"(client, acknowledged) {
    const groups = grouped(acknowledged.likes, ({ ns, user, visitor }) => [ns, user, visitor]);
    const check = async (likes: Like[]): Promise<void> => {
      const [{ ns, user }, token] = [likes[0], tokenOf(client, acknowledged, likes[0])];
      const ids = likes.map(({ id }) => `id=${escape(id)}`).join("&");
      const { liked } = (await client.call("GET", `/v1/me/liked/${ns}?${ids}`, { token })).json<{ liked: object }>();
      assert.deepEqual([user, liked], [user, Object.fromEntries(likes.map((like) => [like.id, like.liked]))]);
      const list = (await client.call("GET", `/v1/me/likes/${ns}?limit=100`, { token })).json<{ likes: Like[] }>();
      const wanted = likes.filter((like) => like.liked).map(({ id }) => id);
      assert.deepEqual([user, sorted(list.likes.map(({ id }) => id))], [user, sorted(wanted)]);
    };
    await together(groups.length, (index) => check(groups[index]), 4);
  },

  async items(client, { items }) {
    for (const { ns, id, body } of items) {
      const reply = await client.item(id, ns);
      assert.deepEqual([id, reply.status === 404 ? null : reply.ok().text], [id, body]);
    }
  },

  async "visitors' tokens"(client, { visitors }) {
    for (const [name, token] of Object.entries(visitors)) {
      const renewed = (await client.call("POST", "/v1/visitors", { token })).json<{ token: string }>();
      assert.equal(visitorName(renewed.token), name);
    }
  },

  async "a cursor of a user's likes"(client, { ownLikes: { user, cursor, rest } }) {
    const reply = await client.call("GET", `/v1/me/likes/posts?cursor=${cursor}`, { token: client.token(user) });
    assert.deepEqual(reply.json(), rest);
  },
};

export const ADMIN_CHECKS: Record<string, (origin: Origin, acknowledged: Acknowledged) => Promise<unknown>> = {
  async "exported likes and bases"(origin, { likes, bases }) {
    const key = ({ ns, id, user, visitor }: Partial<Like>) => [ns, id, user, visitor];
    assert.deepEqual(sorted((await exported(origin)).map(key)), sorted(likes.filter((like) => like.liked).map(key)));
    const base = ({ ns, id, count }: Record<string, unknown>) => [ns, id, count];
    assert.deepEqual(sorted((await exported(origin, "--base")).map(base)), sorted(bases.map(base)));
  },

  async likers({ client }, { likes }) {
    for (const each of grouped(likes, ({ ns, id }) => [ns, id])) {
      const [{ ns, id }, users] = [each[0], each.filter((like) => like.liked).map(({ user }) => user)];
      assert.deepEqual([id, await client.likers(id, ns)], [id, users.toSorted()]);
    }
  },

  async "a cursor of a subject's likers"({ client }, { likers: { id, cursor, rest } }) {
    assert.deepEqual((await client.admin("GET", `/admin/likers/posts/${id}?cursor=${cursor}`)).json(), rest);
  },

  async pins({ client }, { pins }) {
    const read = async (): Promise<string[]> => {
      const { keys } = (await client.admin("GET", "/admin/hot")).json<{ keys: Record<string, unknown>[] }>();
      return sorted(keys.filter((key) => key.pinned).map(({ ns, id, until }) => ({ ns, id, until })));
    };
    await eventuallyEqual(read, sorted(pins));
  },

  async "nothing to reconcile"(origin) {
    // An origin may be doing its own hourly run.
    const reconcile = async () => {
      const { stdout, stderr } = await origin.cli("reconcile", "--all", "--dry-run");
      return /would repair \d+/.exec(stdout)?.[0] ?? stderr;
    };
    let verdict = "";
    await eventuallyEqual(async () => (verdict = await reconcile()).includes("already running"), false);
    assert.equal(verdict, "would repair 0");
  },
};

export async function checkPublic(client: Client, acknowledged: Acknowledged): Promise<void> {
  for (const check of Object.values(PUBLIC_CHECKS)) await check(client, acknowledged);
}

export function drain(origin: Origin): Promise<void> {
  return origin.client.drain(DRAIN_MS);
}

/** Waits for the backlog to reach 0, and makes every check. */
export async function checkAll(origin: Origin, acknowledged: Acknowledged): Promise<void> {
  await drain(origin);
  await checkPublic(origin.client, acknowledged);
  for (const check of Object.values(ADMIN_CHECKS)) await check(origin, acknowledged);
}
