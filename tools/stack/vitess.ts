// Vitess's gateway and tablets, on one MySQL that holds a database for each shard.

import { chmodSync, copyFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Connection } from "mysql2/promise";
import type { Command } from "./child.ts";
import { installVtcombo } from "./engines.ts";
import { MysqlServer, startMysql } from "./mysql.ts";
import { ROOT } from "./paths.ts";
import { type Place, scratchPlace } from "./place.ts";
import { HOST } from "./ports.ts";
import { eventually } from "./wait.ts";

/** Vitess does not run as root. */
const NOBODY = 65_534;
const BACKEND_START_MS = 60_000;
const SOCKET = "mysql.sock";
const SHARDS = ["-80", "80-"];
/** For the site's own tables. It is not sharded. */
const SHOP = "shop";

interface Ports {
  mysql: number;
  http: number;
  grpc: number;
}

/** Each database that is created is a keyspace of two shards, with `deploy/vschema.json`. */
export class VitessServer extends MysqlServer {
  readonly backend: MysqlServer;
  /** Holds the program, the VSchemas and MySQL's socket, where its user can reach them. */
  readonly #home: string;
  readonly #ports: Ports;
  readonly #keyspaces = new Map<string, string[]>();

  constructor(folder: string, home: string, backend: MysqlServer, ports: Ports) {
    const uid = process.getuid?.() === 0 ? NOBODY : undefined;
    super({ name: "vitess", folder, command: ["vtcombo"], cwd: home, uid }, ports.mysql);
    this.backend = backend;
    this.#home = home;
    this.#ports = ports;
  }

  /** The names of the databases on `backend` that hold a keyspace's shards. */
  databasesOf(keyspace: string): string[] {
    return (this.#keyspaces.get(keyspace) ?? []).map((shard) => `vt_${keyspace}_${shard}`);
  }

  /** This restarts Vitess, which reads its keyspaces only as it starts. */
  override async createDatabase(name: string): Promise<void> {
    if (this.#keyspaces.has(name)) return;
    this.#keyspaces.set(name, name === SHOP ? ["0"] : SHARDS);
    for (const database of this.databasesOf(name)) await this.backend.createDatabase(database);
    mkdirSync(join(this.#home, name));
    if (name !== SHOP) copyFileSync(join(ROOT, "deploy/vschema.json"), join(this.#home, name, "vschema.json"));
    this.spec.command = this.#command();
    await this.restart();
  }

  /** Vitess exits if its MySQL is away as it starts. */
  override async start(): Promise<this> {
    await eventually(() => this.backend.sql("SELECT 1"), BACKEND_START_MS);
    return super.start();
  }

  /** Vitess fails a statement that finds over 10,000 rows, unless it is told to stream them. */
  override async connect(database?: string): Promise<Connection> {
    const connection = await super.connect(database);
    await connection.query("SET workload = 'olap'");
    return connection;
  }

  protected override async probe(): Promise<unknown> {
    const shards = [...this.#keyspaces].flatMap(([name, ranges]) => ranges.map((range) => `${name}:${range}`));
    return Promise.all(shards.map((shard) => this.sql("SHOW TABLES", [], shard)));
  }

  #command(): Command {
    const keyspaces = [...this.#keyspaces].map(([name, shards]) => {
      return `keyspaces { name: "${name}" replica_count: 1 ${shards.map((shard) => `shards { name: "${shard}" }`).join(" ")} }`;
    });
    const flags = {
      "proto-topo": `cells: "test" ${keyspaces.join(" ")}`,
      "schema-dir": this.#home,
      "mycnf-server-id": 1,
      "db-socket": join(this.#home, SOCKET),
      "tablet-hostname": HOST,
      "log-level": "warn",
      // It would wait half a minute for replicas, and there are none.
      "gateway-initial-tablet-timeout": "500ms",
      ...Object.fromEntries(["app", "dba", "allprivs", "filtered"].map((role) => [`db-${role}-user`, "root"])),
      "mysql-auth-server-impl": "none",
      "mysql-server-bind-address": HOST,
      "mysql-server-port": this.#ports.mysql,
      "bind-address": HOST,
      port: this.#ports.http,
      "grpc-bind-address": HOST,
      "grpc-port": this.#ports.grpc,
    };
    return [join(this.#home, "vtcombo"), ...Object.entries(flags).map(([name, value]) => `--${name}=${value}`)];
  }
}

/** Starts Vitess on the data in `place`, or on new data. Whoever stops it stops its `backend` too. */
export async function startVitess(place: Place = scratchPlace()): Promise<VitessServer> {
  const home = scratchPlace().folder;
  chmodSync(home, 0o755);
  copyFileSync(await installVtcombo(), join(home, "vtcombo"));
  const backend = await startMysql(place, [`--socket=${join(home, SOCKET)}`]);
  const [mysql, http, grpc] = [
    await place.port("vitess", 15_306),
    await place.port("vitess-http"),
    await place.port("vitess-grpc"),
  ];
  const server = new VitessServer(place.folder, home, backend, { mysql, http, grpc });
  await server.createDatabase(SHOP);
  return server;
}
