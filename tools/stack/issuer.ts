// An identity provider's keys and tokens.

import { generateKeyPairSync, sign } from "node:crypto";

export const CLAIMS = {
  sub: "fan",
  iss: "https://issuer.example",
  aud: "likes",
  exp: Math.floor(Date.now() / 1000) + 3600,
};

const KEY_PAIRS = {
  RS256: () => generateKeyPairSync("rsa", { modulusLength: 2048 }),
  ES256: () => generateKeyPairSync("ec", { namedCurve: "P-256" }),
  EdDSA: () => generateKeyPairSync("ed25519"),
};

/** A key pair: its public half for a key set, and tokens with `CLAIMS` that it has signed. */
export function newKey(alg: keyof typeof KEY_PAIRS, kid: string) {
  const { publicKey, privateKey } = KEY_PAIRS[alg]();
  return {
    jwk: { ...publicKey.export({ format: "jwk" }), kid },
    token(claims: object = {}, header: object = {}) {
      const parts = [
        { alg, kid, ...header },
        { ...CLAIMS, ...claims },
      ];
      const text = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
      const signature = sign(alg === "EdDSA" ? null : "sha256", Buffer.from(text), {
        key: privateKey,
        dsaEncoding: "ieee-p1363",
      });
      return `${text}.${signature.toString("base64url")}`;
    },
  };
}
