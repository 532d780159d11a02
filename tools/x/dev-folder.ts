import { existsSync, mkdirSync, readFileSync, realpathSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Failure, freePort, newSecrets, type Place, type RedisMode, type Secrets } from "../stack/index.ts";
import { tryLock } from "../stack/lock.ts";
import { tryReservePort } from "../stack/ports.ts";

/** The flags that are fixed at a folder's first run. */
interface Shape {
  database: string;
  valkey: boolean;
  redis: RedisMode | "none";
}

/** What one run of `./x dev` leaves for the next in the same folder. */
interface State extends Shape {
  secrets: Secrets;
  ports: Record<string, number>;
}

export interface DevFolder extends Place {
  readonly secrets: Secrets;
}

/** Writes a file that may hold secrets, in one step, so that no reader sees half of it. */
export function writeJson(path: string, value: unknown): void {
  writeFileSync(`${path}.new`, `${JSON.stringify(value, null, 2)}\n`, { mode: 0o600 });
  renameSync(`${path}.new`, path);
}

async function lockFolder(path: string): Promise<string> {
  try {
    mkdirSync(path, { recursive: true });
  } catch (error) {
    throw new Failure(`cannot use ${path} as the stack's folder: ${(error as Error).message}`);
  }
  const folder = realpathSync(path);
  if (await tryLock(folder)) return folder;
  throw new Failure(`another ./x dev is using ${folder}; stop it, or choose another --dir`);
}

/** Takes the folder at `path` for this process. An `edgePort` of 0 asks for free ports throughout. */
export async function openDevFolder(path: string, edgePort: number, shape: Shape): Promise<DevFolder> {
  const folder = await lockFolder(path);
  const stateFile = join(folder, "state.json");
  const state: State = existsSync(stateFile)
    ? { database: "mysql", valkey: false, ...JSON.parse(readFileSync(stateFile, "utf8")) }
    : { ...shape, secrets: newSecrets(), ports: {} };
  // Another kind of store would lack the likes that this one holds, or still has queued.
  for (const flag of ["database", "redis"] as const) {
    if (state[flag] === shape[flag]) continue;
    throw new Failure(`${folder} holds data of --${flag} ${state[flag]}; pass that, or choose another --dir`);
  }
  if (state.valkey !== shape.valkey) {
    const [server, flag] = state.valkey ? ["Valkey", "pass"] : ["Redis", "drop"];
    throw new Failure(`${folder} holds data of ${server}; ${flag} --valkey, or choose another --dir`);
  }

  // Known ports are reserved now, so that a clash is reported before the build.
  if (edgePort !== 0) state.ports.edge = edgePort;
  for (const [name, port] of Object.entries(state.ports)) {
    if (await tryReservePort(port)) continue;
    const taken = `port ${port} (${name}) is in use`;
    if (name === "edge" && edgePort !== 0) throw new Failure(`${taken}; free it, or choose another --port`);
    // A cluster's nodes remember each other's ports. Any other server can move.
    if (name.startsWith("redis")) throw new Failure(`${taken}; free it, or choose another --dir`);
    delete state.ports[name];
  }

  return {
    folder,
    secrets: state.secrets,
    async port(name, usual) {
      state.ports[name] ??= edgePort !== 0 && usual && (await tryReservePort(usual)) ? usual : await freePort();
      writeJson(stateFile, state);
      return state.ports[name];
    },
  };
}
