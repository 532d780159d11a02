import { delimiter, join, resolve } from "node:path";

export const ROOT = resolve(import.meta.dirname, "../..");
/** Holds cargo, node, mysqld, mysql, redis-server and redis-cli. */
export const TOOLCHAIN_BIN = join(ROOT, ".toolchain/env/bin");
const CARGO_BIN = join(ROOT, ".toolchain/bin");
const NPM_BIN = join(ROOT, "node_modules/.bin");

export type Environment = Record<string, string>;

/** What every child process gets on top of this process's environment. */
export const TOOL_ENVIRONMENT: Environment = {
  PATH: [TOOLCHAIN_BIN, CARGO_BIN, NPM_BIN, process.env.PATH].join(delimiter),
  // Unless these three are named, worker-build downloads its own copies.
  WASM_BINDGEN_BIN: join(CARGO_BIN, "wasm-bindgen"),
  WASM_OPT_BIN: join(NPM_BIN, "wasm-opt"),
  ESBUILD_BIN: join(NPM_BIN, "esbuild"),
  // For the `kafka` feature. librdkafka's configure script insists on a C++ compiler, and then compiles only C.
  OPENSSL_DIR: join(ROOT, ".toolchain/env"),
  CXX: "gcc",
  // Keeps wrangler and miniflare off the network. The banner checks for updates.
  WRANGLER_SEND_METRICS: "false",
  WRANGLER_HIDE_BANNER: "true",
  CLOUDFLARE_CF_FETCH_ENABLED: "false",
};
