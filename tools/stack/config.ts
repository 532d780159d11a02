import { readFileSync } from "node:fs";
import { parse } from "smol-toml";

/** A TOML document, or part of one. */
export type Config = { [key: string]: unknown };

export function readConfig(path: string): Config {
  return parse(readFileSync(path, "utf8"));
}

function isTable(value: unknown): value is Config {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Lays each config over those before it. Tables merge, and `undefined` removes a key. */
export function mergeConfigs(...configs: (Config | undefined)[]): Config {
  const merged: Config = {};
  for (const [key, value] of configs.flatMap((config) => Object.entries(config ?? {}))) {
    const below = merged[key];
    if (value === undefined) delete merged[key];
    else merged[key] = isTable(value) ? mergeConfigs(isTable(below) ? below : {}, value) : value;
  }
  return merged;
}
