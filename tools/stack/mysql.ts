import { existsSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { type Connection, createConnection, type TypeCast } from "mysql2/promise";
import { run } from "./child.ts";
import { MYSQL_ENGINES, type MysqlEngine } from "./engines.ts";
import { type Place, scratchPlace } from "./place.ts";
import { HOST } from "./ports.ts";
import { Process, type ProcessSpec } from "./process.ts";

const CONNECT_MS = 10_000;
const QUERY_MS = 120_000;

// Durability stays at MySQL's defaults: the redo log and the binary log are synced at each commit.
const SETTINGS = [
  `--bind-address=${HOST}`,
  // Relative to the data folder, since a socket's path may have only 107 bytes.
  "--socket=mysql.sock",
  "--innodb-buffer-pool-size=2G",
  "--binlog-expire-logs-seconds=3600",
  "--max-connections=1000",
  "--performance-schema=ON",
];

export type Row = Record<string, unknown>;

const binaryAsText: TypeCast = (_field, next) => {
  const value = next();
  return Buffer.isBuffer(value) ? value.toString() : value;
};

/** A server that speaks MySQL's protocol, with a user `root` that has no password. */
export class MysqlServer extends Process {
  readonly port: number;
  /** Without a database. */
  readonly url: string;

  constructor(spec: Omit<ProcessSpec, "ready">, port: number) {
    super({ ...spec, ready: () => this.probe() });
    this.port = port;
    this.url = `mysql://root@${HOST}:${port}`;
  }

  protected async probe(): Promise<unknown> {
    return this.sql("SELECT 1");
  }

  /** Makes a database for a site, unless it exists. */
  async createDatabase(name: string): Promise<void> {
    await this.sql("CREATE DATABASE IF NOT EXISTS ??", [name]);
  }

  /** A connection for the caller to close, as for holding a lock. Binary columns come back as text. */
  connect(database?: string): Promise<Connection> {
    return createConnection({
      uri: this.url,
      database,
      connectTimeout: CONNECT_MS,
      multipleStatements: true,
      decimalNumbers: true,
      timezone: "Z",
      typeCast: binaryAsText,
    });
  }

  /** Runs statements on a new connection, with `values` for each `?`. */
  async sql<T = Row>(statements: string, values: unknown[] = [], database?: string): Promise<T[]> {
    const connection = await this.connect(database);
    try {
      const [rows] = await connection.query({ sql: statements, values, timeout: QUERY_MS });
      return rows as T[];
    } finally {
      connection.destroy();
    }
  }
}

/** Starts MySQL on the data in `place`, or on new data. `settings` are more flags for mysqld. */
export async function startMysql(
  place: Place = scratchPlace(),
  settings: readonly string[] = [],
  engine: MysqlEngine = "mysql",
): Promise<MysqlServer> {
  const { initialize, serve, env } = await MYSQL_ENGINES[engine]();
  const port = await place.port("mysql", 3306);
  const data = join(place.folder, "mysql");
  // A server that starts deletes every temporary table that it finds, so no two may share that folder.
  const tmpdir = `--tmpdir=${place.folder}`;
  if (!existsSync(data)) {
    // Built aside, so that an interrupted first start leaves nothing half made.
    const draft = `${data}.new`;
    rmSync(draft, { recursive: true, force: true });
    await run([...initialize, `--datadir=${draft}`, tmpdir], { env });
    renameSync(draft, data);
  }
  const command = [...serve, `--datadir=${data}`, tmpdir, `--port=${port}`, ...SETTINGS, ...settings] as const;
  return new MysqlServer({ name: "mysql", folder: place.folder, command, env }, port).start();
}
