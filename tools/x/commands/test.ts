import { existsSync, globSync, readdirSync, statSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { attempt, buildOrigin, Failure, ROOT, run, type ServersOptions, startServers } from "../../stack/index.ts";

const QUICK_FOLDERS = ["origin", "edge"];
const OTHER_FOLDERS = readdirSync(join(ROOT, "tests"), { withFileTypes: true })
  .filter((entry) => entry.isDirectory() && ![...QUICK_FOLDERS, "engines"].includes(entry.name))
  .map((entry) => entry.name);
/** The conformance suites of the Ledger on MySQL and of the LiveTier on Redis. */
const CONFORMANCE = ["--lib", "--", "stores::mysql::tests", "stores::redis::tests"];
const NEEDS_KAFKA = /^tests\/(kafka|install|upgrade)\//;
/** These mostly wait, and time nothing closely, so they run two files at a time. */
const IS_CALM = /^tests\/(changes|managed|shapes|upgrade)\//;
const FILE_TIMEOUT_MS = 20 * 60_000;

export const help = `Runs the tests, on real servers that it starts and stops.

  ./x test                 the Rust tests, then tests/{${QUICK_FOLDERS}}
  ./x test all             also the conformance suites on MariaDB and Valkey, and tests/{${OTHER_FOLDERS}}
  ./x test engines         the conformance suites and tests/engines on Vitess and on the oldest MySQL and Redis
  ./x test rust [ARGS]     only cargo test, with ARGS
  ./x test PATH [FLAGS]    only these files or folders; FLAGS such as --test-name-pattern=TEXT go to node`;

export async function main(args: string[]): Promise<void> {
  const [first, ...rest] = args;
  if (first === "rust") return testRust(rest);
  if (first === "engines" && rest.length === 0) {
    await testRust(CONFORMANCE, { mysqlEngine: "vitess" });
    await testRust(CONFORMANCE, { mysqlEngine: "mysql-8.0.19", redisEngine: "redis-7.0" });
    return testNode(testsUnder(join(ROOT, "tests/engines")), []);
  }
  if (first === undefined || (first === "all" && rest.length === 0)) {
    const folders = first ? [...QUICK_FOLDERS, ...OTHER_FOLDERS] : QUICK_FOLDERS;
    await testRust([]);
    if (first) await testRust(CONFORMANCE, { mysqlEngine: "mariadb", redisEngine: "valkey" });
    return testNode(
      folders.flatMap((folder) => testsUnder(join(ROOT, "tests", folder))),
      [],
    );
  }
  const flags = args.filter((arg) => arg.startsWith("-"));
  const paths = args.filter((arg) => !arg.startsWith("-"));
  if (paths.length === 0) throw new Failure("name a test file or folder; see ./x test --help");
  return testNode(paths.flatMap(testsAt), flags);
}

function testsUnder(folder: string): string[] {
  return globSync("**/*.test.ts", { cwd: folder })
    .toSorted()
    .map((file) => resolve(folder, file));
}

function testsAt(path: string): string[] {
  if (!existsSync(path)) throw new Failure(`${path} does not exist; see ./x test --help`);
  const files = statSync(path).isFile() ? [resolve(path)] : testsUnder(path);
  if (files.length === 0) throw new Failure(`${path} holds no *.test.ts file`);
  return files;
}

async function testRust(args: string[], engines: ServersOptions = {}): Promise<void> {
  // With --workspace, cargo would ignore a package that the caller chose.
  const scope = args.some((arg) => /^(-p|--package)/.test(arg)) ? [] : ["--workspace"];
  const servers = await startServers(engines);
  // The tests cannot make a keyspace themselves.
  const database = engines.mysqlEngine === "vitess" ? "ledger" : "";
  if (database) await servers.mysql.createDatabase(database);
  const env = {
    SEAWALL_TEST_MYSQL: servers.mysql.url + (database && `/${database}`),
    SEAWALL_TEST_REDIS: servers.redis.urls[0],
  };
  await run(["cargo", "test", ...scope, ...args], { env, show: "all" }).finally(() => servers.stop());
}

async function testNode(files: string[], flags: string[]): Promise<void> {
  // Given no file, node would search the whole checkout.
  if (files.length === 0) throw new Failure("found no *.test.ts file to run");
  const settings = ["--test-reporter=spec", `--test-timeout=${FILE_TIMEOUT_MS}`, ...flags];
  const names = files.map((file) => relative(ROOT, file));
  // Built here, so that no test's time limit pays for it. One build serves all the files.
  const env = { SEAWALL_BIN: await buildOrigin({ kafka: names.some((name) => NEEDS_KAFKA.test(name)) }) };
  let hasFailed = false;
  for (const [atOnce, some] of Map.groupBy(names, (name) => (IS_CALM.test(name) ? 2 : 1))) {
    const command = ["node", "--test", `--test-concurrency=${atOnce}`, ...settings, ...some] as const;
    if ((await attempt(command, { env, show: "all" })).status !== 0) hasFailed = true;
  }
  if (hasFailed) throw new Failure("some tests failed");
}
