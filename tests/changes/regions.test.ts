import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { mergeConfigs } from "../../tools/stack/config.ts";
import {
  type Config,
  cutOff,
  eventually,
  eventuallyEqual,
  HOST,
  type Region,
  serversForFile,
  type Site,
  type SiteOptions,
  startEdge,
  startRegions,
  startSite,
  stopRegions,
  together,
} from "../../tools/stack/index.ts";
import { Fans } from "../shapes/rig.ts";
import { numbered, VOTES } from "../origin/rig.ts";
import { Endpoint } from "./endpoint.ts";
import { converged, FeedReader, importCsv } from "./rig.ts";

const servers = await serversForFile("single");
const FULL: SiteOptions = { config: { redis: { timeout: "5s" } } };
const EMBEDDED: SiteOptions = { database: "sqlite", redis: false };

async function regionsForTest(context: TestContext, shapes: Record<string, SiteOptions>, config: Config = {}) {
  const each = Object.entries(shapes).map(([name, shape]) => [
    name,
    { ...shape, servers, config: mergeConfigs(shape.config, config) },
  ]);
  const regions = await startRegions(Object.fromEntries(each));
  context.after(() => stopRegions(regions));
  const sites = regions.map(({ site }) => site);
  for (const site of sites)
    await eventually(async () => (await followers(site)).every(({ lag_ms }) => lag_ms !== null));
  return { regions, sites, clients: sites.map(({ client }) => client) };
}

async function followers({ client }: Site) {
  return (await client.status()).changes!.followers.filter(({ kind }) => kind === "region");
}

const logged = (site: Site) => site.sql("SELECT lane, number FROM change_heads ORDER BY lane");

test("regions of three shapes take likes apart and converge, and then nothing circles", async (context) => {
  const shapes = { east: FULL, west: { redis: false, config: { likes: { lanes: 5 } } }, north: EMBEDDED };
  const { regions, sites, clients } = await regionsForTest(context, shapes);
  const [east, west, north] = clients;
  await east.likeAll("a", ["both", "fickle", "steady"]);
  await converged(sites, "a", ["both", "fickle", "steady"]);

  const heal = cutOff(regions);
  await north.likeAll("a", ["both", "northerner"]);
  await west.likeAll("a", ["fickle", "steady"], false);
  // It changes nothing where it is made, and must win all the same.
  await east.likeAll("a", ["steady"]);
  await together(
    4,
    (batch) => west.batch(numbered(`tail${batch}-`, 500).map((id) => ({ ns: "posts", id, user: id, liked: true }))),
    1,
  );
  await importCsv(sites[2], "ns,id,user\nposts,a,imported\nposts,a,fickle\n");
  await importCsv(sites[0], "ns,id,count\nposts,a,10\n");
  await importCsv(sites[1], "ns,id,count\nposts,a,100\n");
  await eventually(async () => (await followers(sites[0])).every(({ lag_ms }) => lag_ms! > 2000));
  heal();
  await converged(sites, "a", ["both", "imported", "northerner", "steady"], 100);
  assert.deepEqual([await east.liked("a", "fickle"), await west.liked("a", "steady")], [false, true]);
  for (const site of sites)
    await eventuallyEqual(() => site.sql("SELECT COUNT(*) AS n FROM likes WHERE liked"), [{ n: 2004 }]);

  const whenCaughtUp = async (): Promise<unknown> => {
    const sinceMs = performance.now();
    const isPast = async (site: Site) =>
      (await followers(site)).every(({ lag_ms }) => lag_ms! < performance.now() - sinceMs - 200);
    for (const site of sites) await eventually(() => isPast(site));
    return Promise.all(sites.map(logged));
  };
  assert.deepEqual(await whenCaughtUp(), await whenCaughtUp());
  const made = (await new FeedReader(east).read()).filter(({ user }) => user === "imported");
  assert.deepEqual(
    made.map(({ via, region }) => [via, region]),
    [["import", "north"]],
  );
});

test("reactions go by their names, and merges, bans and erasures reach the likes that only another region has", async (context) => {
  const withVotes = (shape: SiteOptions, reactions: string[]) => ({
    ...shape,
    config: mergeConfigs(shape.config, { namespaces: { votes: { ...VOTES, reactions } } }),
  });
  const shapes = { east: withVotes(FULL, ["up", "down", "clap"]), west: withVotes(EMBEDDED, ["clap", "up", "down"]) };
  const { regions, sites, clients } = await regionsForTest(context, shapes);
  const [east, west] = clients;
  const heal = cutOff(regions);
  (await east.react("a", "ann", { reaction: "up" }, "votes")).ok();
  (await west.react("a", "bob", { reaction: "clap", amount: 4 }, "votes")).ok();
  await east.likeAll("old", ["ann"]);
  await west.likeAll("old", ["bob", "bot", "leaver"]);
  await importCsv(sites[1], "ns,id,count\nposts,old,10\n");
  await east.startJob("POST", "/admin/subjects/posts/old/merge", { into: "new" });
  await east.startJob("PUT", "/admin/bans/bot");
  await east.startJob("DELETE", "/admin/users/leaver?erase=true");
  heal();

  await converged(sites, "new", ["ann", "bob"], 10);
  for (const site of sites) {
    await eventuallyEqual(() => site.sql("SELECT id FROM likes WHERE user = 'leaver' OR id = 'old'"), []);
    const tally = { count: 2, reactions: { up: 1, down: 0, clap: 4 }, score: 5 };
    await eventuallyEqual(() => site.client.tally("a", "votes"), tally);
  }
  assert.equal((await west.like("new", "bot")).status, 403);
  (await west.admin("DELETE", "/admin/bans/bot")).ok();
  await eventually(async () => (await east.like("new", "bot")).ok());
  await converged(sites, "new", ["ann", "bob", "bot"], 10);
});

test("a subject that one region has emptied by a merge gets its likes back when a circle ends there", async (context) => {
  const { regions, sites, clients } = await regionsForTest(context, { east: EMBEDDED, west: EMBEDDED });
  const [east, west] = clients;
  await east.likeAll("a", ["ann"]);
  await converged(sites, "a", ["ann"]);
  const heal = cutOff(regions);
  await east.startJob("POST", "/admin/subjects/posts/a/merge", { into: "b" });
  await eventuallyEqual(() => sites[0].sql("SELECT id FROM likes"), [{ id: "b" }]);
  await west.startJob("POST", "/admin/subjects/posts/a/merge", { into: "c" });
  await east.startJob("POST", "/admin/subjects/posts/c/merge", { into: "a" });
  heal();
  for (const site of sites)
    await eventuallyEqual(() => site.sql("SELECT id FROM likes ORDER BY id"), [{ id: "a" }, { id: "b" }]);
  await converged(sites, "a", ["ann"]);
});

test("survivors pass on what a lost region told only one of them, and each webhook gets only its own", async (context) => {
  const endpoint = await Endpoint.start(context);
  const notified = { ...EMBEDDED, config: { changes: { webhooks: [{ url: endpoint.url, secret: endpoint.secret }] } } };
  const { regions, sites, clients } = await regionsForTest(context, {
    east: EMBEDDED,
    west: EMBEDDED,
    north: notified,
  });
  await sites[2].origins[0].stop();
  await clients[0].likeAll("a", ["easterner"]);
  await converged([sites[1]], "a", ["easterner"]);
  await stopRegions([regions[0]]);
  await sites[2].origins[0].start();
  await converged([sites[2]], "a", ["easterner"]);

  await clients[2].likeAll("a", ["northerner"]);
  await eventuallyEqual(() => endpoint.changes().map(({ user }) => user), ["northerner"]);
  const states = async () =>
    (await followers(sites[2])).map(({ region, failing, needs_rebuild }) => [region, failing, needs_rebuild]);
  await eventuallyEqual(states, [
    ["east", true, false],
    ["west", false, false],
  ]);
});

test("a locked row holds back no other subject from abroad, and a crash meanwhile loses nothing", async (context) => {
  const { sites, clients } = await regionsForTest(context, { east: EMBEDDED, west: FULL });
  const [[east], [, west]] = [clients, sites];
  await east.likeAll("locked", ["ann"]);
  await converged(sites, "locked", ["ann"]);
  const holder = await servers.mysql.connect(west.name);
  context.after(() => holder.destroy());
  await holder.query("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN; SELECT * FROM lane_counts FOR UPDATE");
  await east.likeAll("locked", ["ann"], false);
  for (const id of ["free", "also free"]) {
    await east.likeAll(id, ["ann"]);
    await converged(sites, id, ["ann"]);
  }
  await west.origins[0].kill();
  holder.destroy();
  await west.origins[0].start();
  await converged(sites, "locked", []);
});

/** Replaces a region by a live copy of another, behind the same URL. */
async function rebuild(context: TestContext, lost: Region, from: Region): Promise<Site> {
  const { secrets } = lost.site;
  await lost.site.stop();
  const follow = [{ url: from.url, token: secrets.service }];
  const site = await startSite(servers, {
    secrets,
    origins: 0,
    config: mergeConfigs(FULL.config, { changes: { region: lost.name, follow } }),
  });
  context.after(() => site.stop());
  const origin = await site.addOrigin();
  const { status, stderr } = await from.site.origins[0].cli("copy", "--live", "--to", origin.configFile);
  assert.equal(status, 0, stderr);
  await origin.start();
  lost.inbound.close();
  await lost.inbound.link(HOST, Number(new URL(lost.url).port), Number(new URL(origin.url).port));
  return site;
}

for (const [bound, config] of Object.entries<Config>({
  retention: { changes: { retention: "4s" } },
  tombstone_ttl: { likes: { tombstone_ttl: "3s" } },
})) {
  test(`a region that was away for longer than ${bound} says so, revives nothing, and is rebuilt under traffic`, async (context) => {
    const { regions, sites, clients } = await regionsForTest(context, { east: EMBEDDED, west: EMBEDDED }, config);
    const [[east, west], [home, away]] = [clients, sites];
    await east.likeAll("a", ["stays", "quitter"], true);
    await east.likeAll("a", ["quitter"], false);
    await converged(sites, "a", ["stays"]);
    await eventuallyEqual(
      async () => bound === "retention" || (await home.sql("SELECT * FROM tombstones")).length === 0,
      true,
    );
    // Its version is 1, and so below that of every tombstone.
    await importCsv(away, "ns,id,user\nposts,a,imported\n");
    await converged(sites, "a", ["imported", "stays"]);

    await home.origins[0].stop();
    await west.likeAll("a", ["withdrawn"]);
    const heal = cutOff([regions[1]]);
    await home.origins[0].start();
    await east.likeAll("a", ["withdrawn"], false);
    const rows =
      bound === "retention" ? () => away.sql("SELECT 1 FROM changes") : () => home.sql("SELECT 1 FROM tombstones");
    await eventuallyEqual(rows, []);
    heal();
    await eventually(async () => (await followers(home))[0].needs_rebuild);
    assert.match((await followers(home))[0].last_error!, new RegExp(bound));
    assert.match((await home.origins[0].cli("doctor")).stdout, /copy --live/);
    assert.deepEqual(await east.likers("a"), ["imported", "stays"]);

    home.origins[0].configure({ changes: { retention: "1h" }, likes: { tombstone_ttl: "1h" } });
    await home.origins[0].restart();
    const fans = new Fans(east);
    await fans.untilMore(200);
    await east.startJob("DELETE", "/admin/users/stays?erase=true");
    const rebuilt = await rebuild(context, regions[1], regions[0]).finally(() => fans.stop());
    await rebuilt.client.likeAll("a", ["newcomer"]);
    await converged([home, rebuilt], "a", ["imported", "newcomer"]);
    await converged([home, rebuilt], fans.post, fans.acknowledged);
    await eventuallyEqual(
      async () => (await followers(home)).map(({ failing, needs_rebuild }) => failing || needs_rebuild),
      [false],
    );
  });
}

test("a wrong token, and a region that follows itself, are named in the status", async (context) => {
  const { regions, sites } = await regionsForTest(context, { east: EMBEDDED, west: EMBEDDED });
  const [[origin], token] = [sites[0].origins, sites[0].secrets.service];
  const follow = [
    { url: regions[0].url, token },
    { url: regions[1].url, token: `${token}x` },
  ];
  origin.configure({ changes: { follow } });
  await origin.restart();
  await eventually(async () => {
    const [itself, other] = await followers(sites[0]);
    assert.match(itself.last_error!, /this region's name/);
    assert.match(other.last_error!, /401/);
  });
});

test("the Worker sends each user to the nearest region that works", async (context) => {
  const { regions, sites, clients } = await regionsForTest(context, { us: EMBEDDED, eu: EMBEDDED, asia: EMBEDDED });
  cutOff(regions);
  const places = [
    [39, -77],
    [50, 9],
    [36, 140],
  ];
  // More origins than a call tries, none of which will answer.
  const listed = clients.map(({ url }, index) => ({
    urls: Array(3).fill(url),
    latitude: places[index][0],
    longitude: places[index][1],
  }));
  const vars = { ORIGIN_URLS: "", REGIONS: JSON.stringify(listed) };
  const edge = await startEdge(sites[0], { vars });
  context.after(() => edge.stop());
  const from = (place: number[], method: string, path: string, user: string) => {
    const known = place.length > 0 ? { latitude: `${place[0]}`, longitude: `${place[1]}` } : {};
    return edge.client.call(method, path, {
      token: edge.client.token(user),
      headers: { "mf-cf-blob": JSON.stringify(known) },
    });
  };
  const [lisbon, sydney] = [
    [38.7, -9.1],
    [-33.9, 151.2],
  ];
  for (const [user, place] of Object.entries({ lisbon, sydney, nowhere: [] })) {
    (await from(place, "PUT", "/v1/likes/posts/a", user)).ok();
    assert.deepEqual((await from(place, "GET", "/v1/me/liked/posts?id=a", user)).json(), { liked: { a: true } });
  }
  assert.deepEqual(await Promise.all(clients.map((client) => client.likers("a"))), [
    ["nowhere"],
    ["lisbon"],
    ["sydney"],
  ]);

  await sites[1].origins[0].kill();
  assert.deepEqual((await from(lisbon, "GET", "/v1/me/liked/posts?id=a", "lisbon")).json(), { liked: { a: false } });
  await eventually(async () => (await from(lisbon, "PUT", "/v1/likes/posts/b", "lisbon")).ok());
  assert.deepEqual(await clients[0].likers("b"), ["lisbon"]);
});
