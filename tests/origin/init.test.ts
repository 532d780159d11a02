import assert from "node:assert/strict";
import { existsSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { readConfig } from "../../tools/stack/config.ts";
import {
  attempt,
  buildOrigin,
  fresh,
  newSecrets,
  scratchPlace,
  startServers,
  startSite,
} from "../../tools/stack/index.ts";

const binary = await buildOrigin();
const { folder } = scratchPlace();
const seawall = (...args: string[]) => attempt([binary, ...args], { cwd: folder });

const servers = await startServers({ redis: "single" });
after(() => servers.stop());

async function init(): Promise<{ file: string; text: string }> {
  const file = join(folder, `${fresh()}.toml`);
  assert.equal((await seawall("init", "--config", file)).status, 0);
  return { file, text: readFileSync(file, "utf8") };
}

const secretsIn = (text: string): string[] => text.match(/(?<=")[\w-]{43}(?=")/g) ?? [];
const claimsOf = (token: string) => JSON.parse(Buffer.from(token.split(".")[1], "base64url").toString());

test("init writes seawall.toml for its owner alone, and prints no secret", async () => {
  const { status, stdout, stderr } = await seawall("init");
  assert.equal(status, 0, stderr);
  assert.match(stdout, /^Wrote seawall\.toml\./);
  const file = join(folder, "seawall.toml");
  assert.equal(statSync(file).mode & 0o777, 0o600);
  for (const secret of secretsIn(readFileSync(file, "utf8"))) assert.ok(!(stdout + stderr).includes(secret));
});

test("every secret is new", async () => {
  const secrets = secretsIn((await init()).text + (await init()).text);
  assert.deepEqual([secrets.length, new Set(secrets).size], [12, 12]);
});

test("init overwrites nothing, and writes through no link", async () => {
  const { file, text } = await init();
  const [link, target] = [join(folder, "link.toml"), join(folder, "target.toml")];
  symlinkSync(target, link);
  for (const path of [file, link]) {
    const { status, stderr } = await seawall("init", "--config", path);
    assert.deepEqual([status, stderr], [1, `seawall: ${path} already exists, and is left as it is\n`]);
  }
  assert.equal(readFileSync(file, "utf8"), text);
  assert.ok(!existsSync(target));
});

test("init names a path that it cannot create", async () => {
  const { status, stderr } = await seawall("init", "--config", "nowhere/seawall.toml");
  assert.equal(status, 1);
  assert.match(stderr, /cannot create nowhere\/seawall\.toml: No such file/);
});

test("the settings that are commented out are valid too", async () => {
  const { file, text } = await init();
  writeFileSync(file, text.replaceAll(/^# (?=\w+ = |\[)/gm, ""));
  assert.deepEqual(Object.keys(readConfig(file).namespaces as object), ["posts", "goods"]);
  const { status, stdout, stderr } = await seawall("token", "ann", "--config", file);
  assert.equal(status, 0, stderr);
  assert.equal(claimsOf(stdout).aud, "seawall");
});

test("a minted token is accepted under the configured claim, issuer and audience", async (context) => {
  const auth = { user_claim: "uid", issuer: "https://site.example", audience: "likes" };
  const site = await startSite(servers, { config: { auth } });
  context.after(() => site.stop());
  const user = 'Åsa "the fan"';
  const token = (await site.origins[0].cli("token", user)).stdout.trim();
  (await site.client.call("PUT", "/v1/likes/posts/a", { token })).ok();
  await site.client.drain();
  assert.deepEqual(await site.client.likers("a"), [user]);
});

test("a token lasts for an hour, or as long as asked", async () => {
  const { file } = await init();
  for (const [seconds, ...flags] of [[3600], [30 * 86_400, "--ttl", "30d"]] as const) {
    const before = Math.floor(Date.now() / 1000);
    const issuedAt = claimsOf((await seawall("token", "ann", "--config", file, ...flags)).stdout).exp - seconds;
    assert.ok(before <= issuedAt && issuedAt <= Date.now() / 1000);
  }
});

test("token names what is wrong, and prints no token", async () => {
  const { file } = await init();
  const visitorsOnly = join(folder, "visitors.toml");
  const stores = 'mysql.url = "mysql://127.0.0.1/seawall"\nredis.urls = ["redis://127.0.0.1"]';
  writeFileSync(visitorsOnly, `${stores}\nauth.visitor_secrets = ["${newSecrets().visitor}"]`);
  for (const [cause, ...args] of [
    [/the user is empty/, file, ""],
    [/limit is 128/, file, "x".repeat(129)],
    [/invalid value 'soon' for '--ttl/, file, "ann", "--ttl", "soon"],
    [/auth\.jwt_secrets is empty/, visitorsOnly, "ann"],
  ] as const) {
    const { status, stdout, stderr } = await seawall("token", "--config", ...args);
    assert.notEqual(status, 0);
    assert.equal(stdout, "");
    assert.match(stderr, cause);
  }
});
