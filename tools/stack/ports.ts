import { randomInt } from "node:crypto";
import { once } from "node:events";
import { Failure } from "./failure.ts";
import { tryListen, tryLock } from "./lock.ts";

export const HOST = "127.0.0.1";

// Below Linux's ephemeral range, so that no outgoing connection takes the port of a stopped server.
const FIRST_PORT = 20_000;
const PORT_COUNT = 12_000;

let cursor = randomInt(PORT_COUNT);

/** Reserves `port` against other stacks until this process ends, if nothing listens on it. */
export async function tryReservePort(port: number): Promise<boolean> {
  const lock = await tryLock(`port ${port}`);
  if (!lock) return false;
  const probe = await tryListen({ host: HOST, port });
  await once((probe ?? lock).close(), "close");
  return probe !== undefined;
}

/** Reserves some free port until this process ends. */
export async function freePort(): Promise<number> {
  for (let tries = 0; tries < PORT_COUNT; tries++) {
    const port = FIRST_PORT + (cursor++ % PORT_COUNT);
    if (await tryReservePort(port)) return port;
  }
  throw new Failure(`no port is free between ${FIRST_PORT} and ${FIRST_PORT + PORT_COUNT}`);
}
