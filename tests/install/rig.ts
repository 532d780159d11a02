import { join } from "node:path";
import { type MysqlServer, ROOT } from "../../tools/stack/index.ts";

/** The path of a file in deploy/. */
export function deployed(name: string): string {
  return join(ROOT, "deploy", name);
}

/** A database, and a user who has rights in that one alone. */
export async function createAccount(mysql: MysqlServer, database: string, user: string, password: string) {
  await mysql.sql("CREATE DATABASE ??; CREATE USER ? IDENTIFIED BY ?", [database, user, password]);
  await mysql.sql("GRANT ALL ON ??.* TO ?", [database, user]);
}
