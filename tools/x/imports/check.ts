// Holds a crate to "imports point down". docs/development.md states the rules.

import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type Layer, readLayers } from "./layers.ts";
import { findMentions, type Mention } from "./paths.ts";

const STORE_CRATES = ["redis", "mysql_async", "rusqlite", "rdkafka"];

const key = (...names: string[]): string => names.join("::");

/** The module that a file under src/ belongs to: `a/b.rs` and `a/b/mod.rs` are both `a::b`. */
function moduleOf(file: string): string[] {
  if (!file.endsWith(".rs")) return file.split("/").slice(0, -1);
  return /^(lib|main)\.rs$/.test(file) ? [] : file.replace(/(\/mod)?\.rs$/, "").split("/");
}

class Crate {
  readonly #layers: Map<string, Layer>;
  readonly #modules: Set<string>;
  /** What each `use` and `mod` binds, by the name's full path. */
  readonly #bindings: Map<string, Mention>;

  constructor(layers: Map<string, Layer>, modules: string[][], mentions: Mention[]) {
    this.#layers = layers;
    this.#modules = new Set(modules.map((module) => key(...module)));
    this.#bindings = new Map(mentions.flatMap((each) => (each.binds ? [[key(...each.module, each.binds), each]] : [])));
  }

  /** The path from the crate's root, or undefined if it does not start in this crate. */
  #absolute({ module, path }: Mention): string[] | undefined {
    if (path[0] === "crate") return path.slice(1);
    if (path[0] !== "self" && path[0] !== "super" && !this.#modules.has(key(...module, path[0]))) return undefined;
    const names = path.filter((name) => name !== "self");
    const ups = names.filter((name) => name === "super").length;
    return [...module.slice(0, module.length - ups), ...names.slice(ups)];
  }

  /** The module that `path` enters at `depth`, even if by a name that its parent imports from it. */
  #entered(path: string[], depth: number): string | undefined {
    const start = path.slice(0, depth + 1);
    const binding = this.#bindings.get(key(...start));
    const real = this.#modules.has(key(...start)) ? start : binding && this.#absolute(binding)?.slice(0, depth + 1);
    const isChild = real && key(...real.slice(0, depth)) === key(...path.slice(0, depth));
    return isChild && this.#modules.has(key(...real)) ? real[depth] : undefined;
  }

  #namesStoreCrate(mention: Mention): boolean {
    const [first, second] = mention.path;
    if (first === "::") return STORE_CRATES.includes(second);
    if (!STORE_CRATES.includes(first) || !(second || mention.binds)) return false;
    // `redis` is also a natural name for a module.
    const binding = this.#bindings.get(key(...mention.module, first));
    return !binding || !this.#absolute(binding);
  }

  /** The rule that `mention` breaks, if any. */
  breach(mention: Mention): string | undefined {
    const [from = "the crate's root", child] = mention.module;
    const source = this.#layers.get(from);
    if (!source?.sealed && this.#namesStoreCrate(mention)) {
      return `${from} names the crate ${mention.path.find((name) => name !== "::")}, which only a module marked ! may`;
    }
    const path = this.#absolute(mention);
    if (!source || !path) return undefined;
    if (path[0] === "*") return `${from} imports all of the crate's root; name the modules`;

    const to = this.#entered(path, 0) ?? "";
    if (to === from) {
      const other = source.sealed && child ? this.#entered(path, 1) : undefined;
      return other && other !== child ? `${key(from, child)} imports ${key(from, other)}, its sibling` : undefined;
    }
    const target = this.#layers.get(to);
    if (!target) return undefined;
    if (target.depth < source.depth) return `${from} imports ${to}, which is above it`;
    if (target.depth === source.depth) return `${from} imports ${to}, which is in the same layer`;
    return target.sealed && !source.opensSealed ? `${from} imports ${to}, which only a module marked * may` : undefined;
  }
}

/** One line for each breach in the crate whose source is in `src`, a path from `root`. */
export function checkImports(root: string, src: string): string[] {
  const read = (file: string): string => readFileSync(join(root, src, file), "utf8");
  const lib = join(src, "lib.rs");
  const layers = readLayers(lib, read("lib.rs"));

  const files = globSync("**/*.{rs,lua,sql}", { cwd: join(root, src) }).toSorted();
  const sources = files.filter((file) => file.endsWith(".rs"));
  const mentions = new Map(sources.map((file) => [file, findMentions(read(file), moduleOf(file))]));
  const modules = sources.map(moduleOf);
  const crate = new Crate(layers, modules, [...mentions.values()].flat());
  const topLevel = new Set(modules.flatMap((module) => module.slice(0, 1)));

  const breaches = [
    ...[...topLevel.difference(layers)].map((name) => `${lib}: the layers do not list ${name}`),
    ...[...new Set(layers.keys()).difference(topLevel)].map((name) => `${lib}: the layers list ${name}, which is gone`),
  ];
  for (const file of files) {
    if (!mentions.has(file) && !layers.get(moduleOf(file)[0])?.sealed) {
      breaches.push(`${join(src, file)}: Lua and SQL belong in a module marked !`);
    }
    for (const mention of mentions.get(file) ?? []) {
      const breach = crate.breach(mention);
      if (breach) breaches.push(`${join(src, file)}:${mention.line}: ${breach}`);
    }
  }
  return [...new Set(breaches)];
}
