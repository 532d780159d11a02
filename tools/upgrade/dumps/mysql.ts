// A site's database as SQL that a person can read. mysqldump writes names either in hex or among raw bytes.

import { isUtf8 } from "node:buffer";
import { escape } from "mysql2";
import type { Site } from "../../stack/index.ts";

async function tableNames(site: Site): Promise<string[]> {
  return (await site.sql<object>("SHOW TABLES")).map((row) => Object.values(row)[0]);
}

/** The CREATE TABLE of each table, by its name. */
export async function dumpSchema(site: Site): Promise<Record<string, string>> {
  const create = async (table: string) => {
    const [row] = await site.sql("SHOW CREATE TABLE ??", [table]);
    // Seawall names no character set, so these are the server's.
    return `${row["Create Table"]}`.replaceAll(/ (AUTO_INCREMENT=|DEFAULT CHARSET=|COLLATE[ =])\w+/g, "");
  };
  return Object.fromEntries(
    await Promise.all((await tableNames(site)).map(async (name) => [name, await create(name)])),
  );
}

function literal(bytes: Buffer | null, isNumber: boolean): string {
  if (bytes === null) return "NULL";
  if (isNumber) return `${bytes}`;
  return isUtf8(bytes) && !/\p{Cc}/u.test(`${bytes}`) ? escape(`${bytes}`) : `X'${bytes.toString("hex")}'`;
}

export async function dumpMysql(site: Site): Promise<string> {
  const connection = await site.servers.mysql.connect(site.name);
  const statements: string[] = [];
  for (const [table, create] of Object.entries(await dumpSchema(site))) {
    const columns = await site.sql<{ Field: string; Extra: string }>("SHOW COLUMNS FROM ??", [table]);
    const stored = columns.filter(({ Extra }) => Extra !== "STORED GENERATED").map(({ Field }) => Field);
    const [rows] = await connection.query({
      sql: "SELECT ?? FROM ??",
      values: [stored, table],
      rowsAsArray: true,
      typeCast: (field) => literal(field.buffer(), ["TINY", "SHORT", "LONG", "LONGLONG"].includes(field.type)),
    });
    const values = (rows as string[][]).map((row) => `(${row.join(", ")})`).toSorted();
    statements.push(create);
    if (values.length > 0) statements.push(`INSERT INTO ${table} (${stored.join(", ")}) VALUES\n${values.join(",\n")}`);
  }
  await connection.end();
  return statements.map((statement) => `${statement};\n`).join("\n");
}
