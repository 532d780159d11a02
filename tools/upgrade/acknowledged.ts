// What a site has told its callers, and so must still hold after an upgrade.

import assert from "node:assert/strict";
import { type Client, eventually, type OriginClient, together } from "../stack/index.ts";

export interface Like {
  ns: string;
  id: string;
  user: string;
  visitor: boolean;
  liked: boolean;
}

/** A list that was read part of the way. */
export interface OpenList {
  cursor: string;
  /** The page that the cursor led to when it was given. */
  rest: unknown;
}

export interface Acknowledged {
  /** The last like or unlike of each subject and user. */
  likes: Like[];
  bases: { ns: string; id: string; count: number }[];
  /** A deleted item's body is null. */
  items: { ns: string; id: string; body: string | null }[];
  /** Each visitor's token, by the visitor's name. */
  visitors: Record<string, string>;
  ownLikes: OpenList & { user: string };
  likers: OpenList & { id: string };
  pins: { ns: string; id: string; until: string | null }[];
}

export const escape = encodeURIComponent;

export function tokenOf(client: Client, { visitors }: Acknowledged, { user, visitor }: Like): string {
  return visitor ? visitors[user] : client.token(user);
}

export function visitorName(token: string): string {
  return JSON.parse(Buffer.from(token.split(".")[1], "base64url").toString()).sub;
}

export function remember(acknowledged: Acknowledged, like: Like): void {
  const key = ({ ns, id, user, visitor }: Like): string => JSON.stringify([ns, id, user, visitor]);
  acknowledged.likes = [...acknowledged.likes.filter((earlier) => key(earlier) !== key(like)), like];
}

/** Has each of `users` like a subject, or unlike it, until that is acknowledged. */
export async function send(
  client: Client,
  acknowledged: Acknowledged,
  { ns = "posts", id, users, liked = true }: { ns?: string; id: string; users: string[]; liked?: boolean },
): Promise<void> {
  const likes = users.map((user) => ({ ns, id, user, visitor: user in acknowledged.visitors, liked }));
  const [method, path] = [liked ? "PUT" : "DELETE", `/v1/likes/${ns}/${escape(id)}`];
  await together(likes.length, (index) =>
    eventually(async () => {
      const reply = await client.call(method, path, { token: tokenOf(client, acknowledged, likes[index]) });
      assert.equal(reply.json<{ liked: boolean }>().liked, liked);
    }),
  );
  for (const like of likes) remember(acknowledged, like);
}

/** Stores a post, or with null deletes it. */
export async function putItem(
  client: OriginClient,
  acknowledged: Acknowledged,
  id: string,
  body: string | null,
): Promise<void> {
  const path = `/admin/items/posts/${escape(id)}`;
  await eventually(async () => (await client.admin(body ? "PUT" : "DELETE", path, body ?? undefined)).ok());
  acknowledged.items = [...acknowledged.items.filter((item) => item.id !== id), { ns: "posts", id, body }];
}
