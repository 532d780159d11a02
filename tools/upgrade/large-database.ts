// Makes a large database of format 1. The rows are made inside MySQL, since sending them would take far longer.

import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { run, scratchPlace, startMysql, startRedis, startSite } from "../stack/index.ts";

export const LARGE_DATABASE = "large";
export const LIKES_PER_SUBJECT = 10;
const USERS = 100_000;
const CHEAP_WRITES = [
  "--skip-log-bin",
  "--innodb-doublewrite=OFF",
  "--innodb-buffer-pool-size=4G",
  "--innodb-ddl-buffer-size=512M",
  "--performance-schema=OFF",
];

/** Returns a data folder of MySQL in `folder`, which is made only if it is not there yet. */
export async function largeDatabase(released: string, likes: number, folder: string): Promise<string> {
  const [data, done] = [join(folder, `likes-${likes}`), join(folder, `likes-${likes}.done`)];
  if (existsSync(done)) return data;
  console.error(`Making a database with ${likes} likes in ${data}`);
  const place = scratchPlace();
  const [mysql, redis] = await Promise.all([startMysql(place, CHEAP_WRITES), startRedis("single")]);
  const stop = async (): Promise<void> => void (await Promise.all([mysql.stop(), redis.stop()]));
  const site = await startSite({ mysql, redis, stop }, { name: LARGE_DATABASE, origins: 0 });
  const { seawall } = await site.addOrigin({ binary: released });
  const file = join(place.folder, "users.csv");
  const rows = Array.from({ length: USERS }, (_, index) => `posts,everyone,user-${index}\n`);
  writeFileSync(file, `ns,id,user\n${rows.join("")}`);
  await mysql.sql("ALTER INSTANCE DISABLE INNODB REDO_LOG");
  await run([...seawall, "migrate"]);
  await run([...seawall, "import", file]);

  const connection = await mysql.connect(LARGE_DATABASE);
  await connection.query("SET @subjects = ?", [likes / LIKES_PER_SUBJECT]);
  await connection.query(readFileSync(join(import.meta.dirname, "large-database.sql"), "utf8"));
  // This also writes every page out, so that the stop is quick.
  await connection.query("ALTER INSTANCE ENABLE INNODB REDO_LOG");
  await connection.end();
  await stop();
  mkdirSync(folder, { recursive: true });
  cpSync(join(place.folder, "mysql"), data, { recursive: true });
  writeFileSync(done, "");
  return data;
}
