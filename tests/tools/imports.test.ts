import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { fresh, scratchPlace } from "../../tools/stack/index.ts";
import { checkImports } from "../../tools/x/imports/check.ts";

const { folder } = scratchPlace();

const block = (...lines: string[]) => ["```text", "layers:", ...lines, "```"].map((line) => `//! ${line}\n`).join("");

const CRATE = {
  "lib.rs": `${block("app*          wires the parts", "http", "stores!", "likes items", "support")}pub use http::Router;`,
  "main.rs": "",
  "app.rs": "",
  "http/mod.rs": "",
  "stores/mod.rs": "pub mod mysql; pub mod redis; pub use redis::Redis; pub struct Shared;",
  "stores/mysql/mod.rs": "",
  "stores/redis.rs": "",
  "likes/mod.rs": "",
  "items.rs": "",
  "support.rs": "",
};

/** The breaches in a small crate, with `files` laid over it. */
function breaches(files: Record<string, string>): string[] {
  const root = join(folder, fresh());
  for (const [name, text] of Object.entries({ ...CRATE, ...files })) {
    mkdirSync(dirname(join(root, "src", name)), { recursive: true });
    writeFileSync(join(root, "src", name), text);
  }
  return checkImports(root, "src");
}

test("imports that point down pass", () => {
  const files = {
    "app.rs": "use crate::{http, stores::{mysql::Pool, redis}}; fn f() { redis::open(); crate::stores::redis::open() }",
    "http/mod.rs": "pub(crate) fn f(redis: u8) -> impl Sized + use<> { crate::likes::add::<u8>(config.redis) }",
    "likes/add.rs": "use super::{items, super::support}; mod tests { use super::super::*; }",
    "items.rs": "mod tests { use super::*; use super::http; }",
    "stores/redis.rs": "use ::redis::Value; use super::Shared; use crate::likes::Like;",
    "stores/mysql/likes.sql": "",
  };
  assert.deepEqual(breaches(files), []);
});

test("an import that points up is found, however it is written", () => {
  for (const text of [
    "use crate::http::Reply;",
    "use crate::{support::{a, b}, http::{self as web}};",
    "use {std::fmt, crate::http};",
    "fn f() { log!(crate :: http::reply()) }",
    "macro_rules! m { () => { $crate::http::reply() } }",
    "use super::super::http;",
    "use super::{super::http::*};",
    "mod tests { fn f() {} use super::super::super::http; }",
    "mod tests {} use self::super::super::http;",
    "use crate::Router;",
    "fn f<'a>(quote: &'a u8) { g('\"', '\\'', b'{'); crate::http::reply(\"\") }",
  ]) {
    const wanted = ["src/likes/add.rs:3: likes imports http, which is above it"];
    assert.deepEqual(breaches({ "likes/add.rs": `/*\n*/\n${text}` }), wanted, text);
  }
});

test("comments and strings do not count", () => {
  const text = String.raw`
    /// [crate::http], and redis::Value
    /* /* nested */ crate::http */
    const TEXTS: [&str; 2] = ["\" crate::http \\", r#"" crate::http \"#];`;
  assert.deepEqual(breaches({ "items.rs": text }), []);
});

test("each other rule has its message", () => {
  for (const [file, text, wanted] of [
    ["items.rs", "use crate::{\n  support,\n  likes,\n};", ":3: items imports likes, which is in the same layer"],
    ["items.rs", "use super::*;", ":1: items imports all of the crate's root; name the modules"],
    ["http/mod.rs", "use crate::stores::Shared;", ":1: http imports stores, which only a module marked * may"],
    ["app.rs", "fn f() { redis::cmd() }", ":1: app names the crate redis, which only a module marked ! may"],
    ["app.rs", "use rusqlite as db;", ":1: app names the crate rusqlite, which only a module marked ! may"],
    ["app.rs", "use ::rdkafka::Message;", ":1: app names the crate rdkafka, which only a module marked ! may"],
    ["likes/add.lua", "", ": Lua and SQL belong in a module marked !"],
    ["stores/redis.rs", "use super::mysql::Pool;", ":1: stores::redis imports stores::mysql, its sibling"],
    ["stores/mysql/row.rs", "use crate::stores::Redis;", ":1: stores::mysql imports stores::redis, its sibling"],
  ]) {
    assert.deepEqual(breaches({ [file]: text }), [`src/${file}${wanted}`]);
  }
});

test("the layers list each top-level module once", () => {
  assert.deepEqual(breaches({ "lib.rs": block("app http stores! likes items", "hot") }), [
    "src/lib.rs: the layers do not list support",
    "src/lib.rs: the layers list hot, which is gone",
  ]);
  assert.throws(() => breaches({ "lib.rs": block("app", "app") }), /list app twice/);
  assert.throws(() => breaches({ "lib.rs": block("app, http") }), /"app," in the layers/);
});

test("a crate must state its layers", () => {
  assert.throws(() => breaches({ "lib.rs": "//! A crate.\nmod app;" }), /src\/lib\.rs: .* no "layers:" block/);
});
