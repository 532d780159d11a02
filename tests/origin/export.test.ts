import assert from "node:assert/strict";
import { after, test } from "node:test";
import { attempt, newSecrets, type Site, startServers, startSite } from "../../tools/stack/index.ts";
import { csv, importText, seawall, storedLikes } from "./transfer.ts";

const AWKWARD = ["=1+1", "+1", "-1", "@a", "'=a", "a;=1", ' "a", b ', "007", "1.2E+18", "NULL", "a", "A", "á", "文章"];

const servers = await startServers({ redis: "single" });
const secrets = newSecrets();
const sites: Site[] = [];
after(async () => {
  await Promise.all(sites.map((site) => site.stop()));
  await servers.stop();
});

async function newSite(): Promise<Site> {
  const site = await startSite(servers, { secrets });
  sites.push(site);
  return site;
}

test("export then import gives back the same likes, with their times and visitors", async () => {
  const site = await newSite();
  const { client } = site;
  const { token } = (await client.call("POST", "/v1/visitors")).json<{ token: string }>();
  (await client.call("PUT", "/v1/likes/posts/a", { token })).ok();
  await client.batch(AWKWARD.map((name) => ({ ns: "posts", id: name, user: name, liked: true })));
  await client.likeAll("a", ["stays", "leaves"], true, "goods");
  await client.likeAll("a", ["leaves"], false, "goods");

  // Straight after the likes, which may still be in the outboxes.
  const files = [await seawall(site, "export"), await seawall(site, "export", "--format", "jsonl")];
  await client.drain();
  const likes = await storedLikes(site);
  assert.equal(likes.length, AWKWARD.length + 2);
  assert.equal(likes.filter((like) => like.visitor).length, 1);
  assert.doesNotMatch(files[0], /(^|[,;])[" ]*[=+\-@]/m);

  for (const file of files) {
    const copy = await newSite();
    await importText(copy, file);
    assert.deepEqual(await storedLikes(copy), likes);
    assert.equal(await seawall(copy, "export"), files[0]);
    const reply = await copy.client.call("GET", "/v1/me/liked/posts?id=a", { token });
    assert.deepEqual(reply.json(), { liked: { a: true } });
  }
});

test("the printed forms are pinned", async () => {
  const site = await newSite();
  assert.equal(await seawall(site, "export"), "ns,id,user,at,visitor\n");
  await importText(site, '{"ns":"posts","id":"=a,b","user":"u1","at":"2024-03-04T10:20:30.000001Z"}');
  await importText(site, "ns,id,count\nposts,@b,12\nposts,none,0\n");

  const forms = [
    [[], `ns,id,user,at,visitor\nposts,"'=a,b",u1,2024-03-04T10:20:30.000001Z,false\n`],
    [["--format=jsonl"], '{"ns":"posts","id":"=a,b","user":"u1","at":"2024-03-04T10:20:30.000001Z","visitor":false}\n'],
    [["--base"], "ns,id,count\nposts,'@b,12\n"],
    [["--base", "--format=jsonl"], '{"ns":"posts","id":"@b","count":12}\n'],
  ] as const;
  for (const [flags, printed] of forms) assert.equal(await seawall(site, "export", ...flags), printed);
});

test("an export of several pages has each row once, and tells a closed pipe from a full disk", async () => {
  const site = await newSite();
  const like = (index: number): string =>
    `${index < 300 ? "goods" : "posts"},p${index % 2},u${index >> 2},2024-03-04T00:00:00Z,${index % 4 < 2}`;
  const likes = csv("ns,id,user,at,visitor", 11_000, like);
  const totals = csv("ns,id,count", 5_500, (index) => `${index % 3 ? "posts" : "goods"},t${index},${index + 1}`);
  await importText(site, likes);
  await importText(site, totals);
  assert.deepEqual((await seawall(site, "export")).split("\n").toSorted(), likes.split("\n").toSorted());
  assert.deepEqual((await seawall(site, "export", "--base")).split("\n").toSorted(), totals.split("\n").toSorted());

  const inShell = (rest: string): ReturnType<typeof attempt> =>
    attempt(["bash", "-o", "pipefail", "-c", `"$@" export ${rest}`, "bash", ...site.origins[0].seawall]);
  assert.deepEqual(await inShell("| head -1"), { status: 0, stdout: "ns,id,user,at,visitor\n", stderr: "" });
  const full = await inShell("> /dev/full");
  assert.equal(full.status, 1);
  assert.match(full.stderr, /the export is incomplete: No space left/);
});
