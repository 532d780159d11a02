import { DatabaseSync, type SQLInputValue } from "node:sqlite";
import type { Row } from "./mysql.ts";

const BUSY_MS = 10_000;

function plain(value: unknown): unknown {
  if (value instanceof Uint8Array) return Buffer.from(value).toString();
  return typeof value === "bigint" ? Number(value) : value;
}

/**
 * Runs statements on a new connection to `file`, and returns the rows of the last. Only a single statement takes
 * `values`. Binary columns come back as text, as they do from MySQL.
 */
export function sqliteSql<T = Row>(file: string, statements: string, values: unknown[] = []): T[] {
  using database = new DatabaseSync(file, { timeout: BUSY_MS, readBigInts: true });
  let rows: Row[] = [];
  for (let rest = statements.trim(); rest !== "";) {
    const statement = database.prepare(rest);
    rows = statement.all(...(values as SQLInputValue[]));
    rest = rest.slice(statement.sourceSQL.length).trim();
  }
  return rows.map((row) => Object.fromEntries(Object.entries(row).map(([name, value]) => [name, plain(value)])) as T);
}
