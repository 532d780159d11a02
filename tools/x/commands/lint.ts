import { parseArgs } from "node:util";
import type { Command } from "../../stack/child.ts";
import { attempt, Failure, ROOT } from "../../stack/index.ts";
import { choiceFlag } from "../flags.ts";
import { checkImports } from "../imports/check.ts";

const LAYERED_SOURCES = ["origin/src", "edge/src"];
const DENY_WARNINGS = ["--", "-D", "warnings"];
const WASM_CRATES = ["-p", "seawall-edge", "-p", "seawall-shared"];
// Clippy links nothing, so librdkafka's build script is told that the library exists, which saves minutes. The
// feature gives that run of the script a folder of its own, where no real build finds it.
const PREBUILT_KAFKA = { CARGO_FEATURE_STATIC_EXTERNAL: "1", DEP_LIBRDKAFKA_STATIC_ROOT: ROOT };
const OWN_KAFKA_BUILD = ["--features", "rdkafka/static-linking"];

export const help = `Checks format, lints and types, in Rust and in JavaScript, and that imports point down.

  --only rust|js   one language
  --only imports   only the Rust crates' imports, which compiles nothing
  --fix            formats the files first`;

function rustChecks(fix: boolean): Command[] {
  return [
    ["cargo", "fmt", "--all", ...(fix ? [] : ["--check"])],
    ["cargo", "clippy", "--workspace", "--all-targets", "--all-features", ...OWN_KAFKA_BUILD, ...DENY_WARNINGS],
    ["cargo", "clippy", ...WASM_CRATES, "--target", "wasm32-unknown-unknown", ...DENY_WARNINGS],
  ];
}

function scriptChecks(fix: boolean): Command[] {
  return [
    ["prettier", fix ? "--write" : "--check", "--log-level=warn", "**/*.{ts,js,css,html}"],
    ["oxlint", "--deny-warnings"],
    ...["tsconfig.json", "tsconfig.browser.json"].map((project): Command => ["tsc", "--project", project]),
  ];
}

export async function main(args: string[]): Promise<void> {
  const { values } = parseArgs({
    args,
    options: { only: { type: "string" }, fix: { type: "boolean", default: false } },
  });
  const only = values.only === undefined ? undefined : choiceFlag("only", values.only, ["rust", "js", "imports"]);
  const checks = [
    ...(!only || only === "js" ? scriptChecks(values.fix) : []),
    ...(!only || only === "rust" ? rustChecks(values.fix) : []),
  ];
  const failed: string[] = [];
  for (const check of checks) {
    console.log(`$ ${check.join(" ")}`);
    const { status } = await attempt(check, { show: "all", env: PREBUILT_KAFKA });
    if (status !== 0) failed.push(check.join(" "));
  }
  for (const src of only === "js" ? [] : LAYERED_SOURCES) {
    const breaches = checkImports(ROOT, src);
    console.log([`Imports in ${src}`, ...breaches].join("\n"));
    if (breaches.length > 0) failed.push(`imports in ${src}`);
  }
  if (failed.length > 0) throw new Failure(`these checks failed:\n  ${failed.join("\n  ")}`);
}
