// The programs that can stand for MySQL and for Redis. All but the toolchain's own are installed on first use.

import { mkdirSync, rmSync } from "node:fs";
import { userInfo } from "node:os";
import { delimiter, join } from "node:path";
import { type Command, run } from "./child.ts";
import { fromConda, fromDebian, installed } from "./install.ts";
import { type Environment, TOOL_ENVIRONMENT } from "./paths.ts";

const VTCOMBO = "vitess.io/vitess/go/cmd/vtcombo@v0.24.4";
const OWN_SETTINGS = ["--no-defaults", `--user=${userInfo().username}`];
const AS_MYSQL_LOGS = ["--log-bin=binlog", "--binlog-format=ROW"];

export interface MysqlProgram {
  /** Each takes `--datadir`. */
  initialize: Command;
  serve: Command;
  env?: Environment;
}

function mysqld(program: string, ...settings: string[]): MysqlProgram {
  const command = [program, ...OWN_SETTINGS] as const;
  return { initialize: [...command, "--initialize-insecure"], serve: [...command, "--mysqlx=OFF", ...settings] };
}

async function condaMysqld(version: string): Promise<string> {
  return join(await fromConda(`mysql-${version}`, `mysql-server=${version}`), "mysqld");
}

async function mariadb(): Promise<MysqlProgram> {
  const { root, env } = await fromDebian("mariadb", "mariadb-server-core", "mariadb-client-core");
  const settings = [...OWN_SETTINGS, `--basedir=${join(root, "usr")}`];
  return {
    initialize: [
      join(root, "usr/bin/mariadb-install-db"),
      ...settings,
      "--auth-root-authentication-method=normal",
      "--skip-test-db",
      "--skip-name-resolve",
    ],
    serve: [join(root, "usr/sbin/mariadbd"), ...settings, "--character-set-server=utf8mb4", ...AS_MYSQL_LOGS],
    env,
  };
}

export const MYSQL_ENGINES = {
  mysql: async () => mysqld("mysqld", "--innodb-redo-log-capacity=512M"),
  "mysql-8.0.19": async () => mysqld(await condaMysqld("8.0.19")),
  mariadb,
} satisfies Record<string, () => Promise<MysqlProgram>>;

async function condaRedis(program: string, version: string): Promise<Command> {
  return [join(await fromConda(`${program}-${version}`, `${program}=${version}`), program)];
}

export const REDIS_ENGINES = {
  redis: async () => ["redis-server"],
  "redis-7.0": () => condaRedis("redis-server", "7.0"),
  /** Too old, and here to be refused. */
  "redis-6.2": () => condaRedis("redis-server", "6.2"),
  valkey: () => condaRedis("valkey-server", "9.1"),
} satisfies Record<string, () => Promise<Command>>;

export type MysqlEngine = keyof typeof MYSQL_ENGINES;
export type RedisEngine = keyof typeof REDIS_ENGINES;

/** Vitess's gateway and tablets in one program. Compiling it takes up to ten minutes. */
export async function installVtcombo(): Promise<string> {
  const folder = await installed("vitess", VTCOMBO, async (home) => {
    const cwd = join(home, "build");
    mkdirSync(cwd, { recursive: true });
    const env = {
      PATH: [await fromConda("go", "go-nocgo=1.26"), TOOL_ENVIRONMENT.PATH].join(delimiter),
      CGO_ENABLED: "0",
      GOBIN: home,
      GOCACHE: join(cwd, "cache"),
      GOMODCACHE: join(cwd, "modules"),
      GOFLAGS: "-modcacherw",
      GOTOOLCHAIN: "auto",
    };
    // Vitess's module has `replace` lines, so Go installs it only as a tool of another module.
    for (const step of ["mod init vitess", `get -tool ${VTCOMBO}`, "install -ldflags=-s tool"]) {
      await run(["go", ...step.split(" ")], { cwd, env });
    }
    rmSync(cwd, { recursive: true });
  });
  return join(folder, "vtcombo");
}
