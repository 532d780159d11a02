// Calls to the server, and the tokens that they are made with. A page with no token has "", which stands for its visitor.

import { API } from "./script.ts";
import { keep, load } from "./storage.ts";

const PATIENCE_MS = 15_000;

/** The status is 0 if there was no reply. */
export interface Failure {
  status: number;
  message: string;
}

/** Gives the reply's body with its `age`, or throws a `Failure` or the network's own error. */
export async function call(method: string, path: string, token?: string | null, body?: object): Promise<any> {
  const reply = await fetch(API + path, {
    method,
    headers: token ? { authorization: `Bearer ${token}` } : {},
    body: JSON.stringify(body),
    // "no-store" would also skip the cache of preflights.
    cache: token ? "default" : "no-store",
    keepalive: method !== "GET",
    signal: AbortSignal.timeout?.(PATIENCE_MS),
  });
  const json = await reply.json();
  if (!reply.ok) throw { status: reply.status, message: json.detail };
  return { ...json, age: Number(reply.headers.get("age")) };
}

async function renewVisitor(): Promise<string> {
  const old = load("visitor");
  const { token } = await call("POST", "visitors", old);
  // Another tab may have been first.
  if (load("visitor") === old) keep("visitor", token);
  return load("visitor") ?? token;
}

async function renewUser(): Promise<string> {
  const tooLate = new Promise<undefined>((resolve) => setTimeout(resolve, PATIENCE_MS));
  return (await Promise.race([window.seawallToken?.(), tooLate])) ?? "";
}

/** By the page's token. */
export const freshTokens: Record<string, string> = {};
/** Shared, so that two clicks make one visitor. */
const renewals: Record<string, Promise<string>> = {};

export function renew(token: string): Promise<string> {
  return (renewals[token] ??= (token ? renewUser() : renewVisitor())
    .then((fresh) => (freshTokens[token] = fresh))
    .finally(() => delete renewals[token]));
}

export interface Caller {
  token: string;
  /** Whether the page still has this token, so that a fresh one would be the same user's. */
  isCurrent(): boolean;
}

/** Calls once more with a fresh token, if the server refuses the caller's. */
export async function callAs(caller: Caller, method: string, path: string, body?: object): Promise<any> {
  const { token } = caller;
  try {
    return await call(method, path, token ? freshTokens[token] || token : (load("visitor") ?? (await renew(""))), body);
  } catch (error: any) {
    const fresh = error.status === 401 && (caller.isCurrent() || !token) && (await renew(token).catch(() => {}));
    if (!fresh) throw error;
    return call(method, path, fresh, body);
  }
}
