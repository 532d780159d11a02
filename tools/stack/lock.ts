import { createHash } from "node:crypto";
import { createServer, type ListenOptions, type Server } from "node:net";
import { eventually } from "./wait.ts";

/** Listens without keeping this process alive, or returns undefined if the address is taken. */
export function tryListen(address: ListenOptions): Promise<Server | undefined> {
  return new Promise((resolve, reject) => {
    const server = createServer().unref();
    server.once("error", (error: NodeJS.ErrnoException) =>
      error.code === "EADDRINUSE" ? resolve(undefined) : reject(error),
    );
    server.listen(address, () => resolve(server));
  });
}

/**
 * Takes a machine-wide lock, or returns undefined if it is held. The lock is an abstract socket,
 * so it cannot go stale: it lasts until it is closed or its process ends.
 */
export function tryLock(name: string): Promise<Server | undefined> {
  return tryListen({ path: `\0seawall-${createHash("sha256").update(name).digest("hex")}` });
}

/** Waits for a machine-wide lock, and holds it during `work`. */
export async function withLock<T>(name: string, timeoutMs: number, work: () => Promise<T>): Promise<T> {
  const lock = await eventually(
    async () => (await tryLock(name)) ?? Promise.reject(Error(`${name} is locked`)),
    timeoutMs,
  );
  return work().finally(() => lock.close());
}
