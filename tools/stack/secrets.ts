import { createHmac, randomBytes } from "node:crypto";

export interface Secrets {
  jwt: string;
  visitor: string;
  service: string;
  admin: string;
}

const secret = (): string => randomBytes(24).toString("hex");

export function newSecrets(): Secrets {
  return { jwt: secret(), visitor: secret(), service: secret(), admin: secret() };
}

/** A name that nothing has used yet: valid as a subject, a user, a database or a key prefix. */
export function fresh(): string {
  return `n${randomBytes(8).toString("hex")}`;
}

/** Signs `claims` with HS256. `header` adds to, or replaces, what the token's header says. */
export function signJwt(claims: object, key: string, header: object = {}): string {
  const text = [{ alg: "HS256", typ: "JWT", ...header }, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  return `${text}.${createHmac("sha256", key).update(text).digest("base64url")}`;
}

export function userToken(user: string, key: string, lifetimeSeconds = 3600): string {
  return signJwt({ sub: user, exp: Math.floor(Date.now() / 1000) + lifetimeSeconds }, key);
}
