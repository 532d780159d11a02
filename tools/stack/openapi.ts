// Reads docs/openapi.json, and holds replies against it.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Reply } from "./http.ts";
import { ROOT } from "./paths.ts";

interface Schema {
  $ref?: string;
  type?: string | string[];
  oneOf?: Schema[];
  items?: Schema;
  properties?: Record<string, Schema>;
  additionalProperties?: Schema;
  required?: string[];
  minimum?: number;
  format?: string;
}

interface Body {
  $ref?: string;
  content?: Record<string, { schema: Schema }>;
}

interface Description {
  tags: string[];
  security?: Record<string, string[]>[];
  requestBody?: Body;
  responses: Record<string, Body>;
}

const document = JSON.parse(readFileSync(join(ROOT, "docs/openapi.json"), "utf8"));

function resolve<T extends { $ref?: string }>(node: T): T {
  const path = node.$ref?.split("/").slice(1);
  return path ? path.reduce((parent, name) => parent[name], document) : node;
}

function typeOf(value: unknown): string {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  return Number.isInteger(value) ? "integer" : typeof value;
}

/** Stricter than JSON Schema: a field that the document does not name is a misfit too. */
function misfits(value: unknown, given: Schema, at: string): string[] {
  const { type, oneOf, items, properties, additionalProperties, required = [], minimum, format } = resolve(given);
  if (oneOf) {
    const tries = oneOf.map((choice) => misfits(value, choice, at));
    return tries.filter((each) => each.length === 0).length === 1 ? [] : [`${at} fits no one choice`, ...tries.flat()];
  }
  if (type === undefined) return [];
  if (![type].flat().includes(typeOf(value))) return [`${at} is ${typeOf(value)}, not ${String(type)}`];
  if (typeof value === "number" && value < (minimum ?? -Infinity)) return [`${at} is below ${minimum}`];
  if (typeof value === "string" && format === "date-time" && !Date.parse(value)) return [`${at} is not a time`];
  if (Array.isArray(value)) return value.flatMap((item, index) => misfits(item, items ?? {}, `${at}[${index}]`));
  if (typeof value !== "object" || value === null) return [];
  const missing = required.filter((name) => !(name in value)).map((name) => `${at}.${name} is missing`);
  const wrong = Object.entries(value).flatMap(([name, field]) => {
    const schema = properties?.[name] ?? additionalProperties;
    return schema ? misfits(field, schema, `${at}.${name}`) : [`${at}.${name} is not in the document`];
  });
  return [...missing, ...wrong];
}

/** One method of one path. */
export class Operation {
  readonly method: string;
  readonly path: string;
  readonly name: string;
  readonly tag: string;
  readonly isOnAdminPort: boolean;
  /** The kind of token that it cannot do without. */
  readonly token?: string;
  readonly #description: Description;

  constructor(method: string, path: string, description: Description) {
    this.method = method.toUpperCase();
    this.path = path;
    this.name = `${this.method} ${path}`;
    [this.tag] = description.tags;
    this.isOnAdminPort = ["admin", "moderation"].includes(this.tag);
    [this.token] = Object.keys(description.security?.[0] ?? {});
    this.#description = description;
  }

  matches(method: string, target: string): boolean {
    return method === this.method && new RegExp(`^${this.path.replaceAll(/\{\w+\}/g, "[^/?]+")}(\\?|$)`).test(target);
  }

  assertTakes(body: unknown): void {
    const schema = this.#description.requestBody?.content?.["application/json"].schema;
    assert.deepEqual(schema && misfits(body, schema, "the request"), body === undefined ? undefined : []);
  }

  assertGives({ status, headers, text }: Reply): void {
    const response = this.#description.responses[status < 400 ? status : "default"];
    assert.ok(response, `${this.name} has no ${status} in the document`);
    const { content } = resolve(response);
    if (!content) return assert.equal(text, "");
    const type = headers.get("content-type")?.split(";")[0] ?? "";
    assert.deepEqual([type], Object.keys(content));
    assert.deepEqual(misfits(type.endsWith("json") ? JSON.parse(text) : text, content[type].schema, "the reply"), []);
  }
}

export const operations = Object.entries<Record<string, Description>>(document.paths).flatMap(([path, methods]) =>
  Object.entries(methods).map(([method, description]) => new Operation(method, path, description)),
);
