import assert from "node:assert/strict";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { copyWorker, WORKER_FILES } from "../../tools/stack/build.ts";
import { edgeSettings } from "../../tools/stack/edge.ts";
import {
  buildWorker,
  Client,
  eventually,
  eventuallyEqual,
  fresh,
  HOST,
  scratchPlace,
} from "../../tools/stack/index.ts";
import { Proxy } from "./proxy.ts";
import { cacheStatus, isStale, readCount, siteForFile, untilStale } from "./rig.ts";

const site = await siteForFile();

/** Two isolates that share one Cache API, as in a data centre. */
async function startRegion(context: TestContext) {
  const proxy = await Proxy.start(site.client.url);
  const { config, secrets } = edgeSettings({ origins: [proxy], secrets: site.secrets });
  const { folder } = scratchPlace();
  copyWorker(await buildWorker(), folder);
  const names = ["first", "second"];
  const workers = names.map((name) => ({
    name,
    modulesRoot: folder,
    modules: [
      { type: "ESModule" as const, path: join(folder, WORKER_FILES[0]) },
      { type: "CompiledWasm" as const, path: join(folder, WORKER_FILES[1]) },
    ],
    compatibilityDate: config.compatibility_date,
    bindings: { ...config.vars, ...secrets },
    unsafeDirectSockets: [{ host: HOST }],
  }));
  const miniflare = new Miniflare(convertV4MiniflareOptions({ host: HOST, cf: false, workers }));
  context.after(() => Promise.all([miniflare.dispose(), proxy.close()]));
  const urls = await Promise.all(names.map((name) => miniflare.unsafeGetDirectURL(name)));
  const [first, second] = urls.map((url) => new Client(url.origin, site.secrets));
  return { first, second, proxy, miniflare };
}

const READS = {
  count: readCount,
  item: (client: Client, id: string) => client.item(id),
  "missing item": (client: Client, id: string) => client.item(`${id}-文`),
};

async function newSubject() {
  const id = fresh();
  await site.client.putItem(id, { name: "价格" });
  return id;
}

for (const [kind, read] of Object.entries(READS)) {
  test(`one isolate's ${kind} reaches another through the region, and keeps its age`, async (context) => {
    const { first, second, proxy } = await startRegion(context);
    proxy.restate({ ageMs: 1001 });
    // The copy is stored after the reply, so a reader may come too soon, or on a busy machine too late.
    const [id, loaded, shared] = await eventually(async () => {
      const subject = await newSubject();
      const replies = [await read(first, subject), await read(first, fresh()), await read(second, subject)];
      assert.match(cacheStatus(replies[2]), /^seawall-region; hit; ttl=\d, seawall-isolate; fwd=miss; ttl=\d$/);
      return [subject, replies[0], replies[2]] as const;
    });
    assert.equal(proxy.callsFor("/edge", id).length, 1);
    assert.deepEqual([shared.status, shared.text], [loaded.status, loaded.text]);
    assert.equal(shared.headers.get("etag"), loaded.headers.get("etag"));
    assert.ok(Number(shared.headers.get("age")) >= 2);
  });
}

test("a regional copy from before a like does not hide it from the isolate that took it", async (context) => {
  const { first, second, proxy, miniflare } = await startRegion(context);
  const [id, cache] = [fresh(), await (await miniflare.getCaches()).open("seawall-v1")];
  proxy.restate({ ageMs: 0 });
  assert.equal(await first.count(id), 0);
  const key = `https://${HOST}/${encodeURIComponent(proxy.url)}/edge/v1/counts/posts/${id}`;
  await eventually(async () => (await cache.match(key)) !== undefined);
  proxy.intercept = async (call) => {
    const answer = await call.forward();
    delete answer.headers["seawall-count-age-ms"];
    return answer;
  };
  (await second.like(id, "fan")).ok();
  assert.equal(await second.count(id), 1);
});

test("a regional copy is kept under the Worker's own host, apart from those of other origins", async (context) => {
  const { first, proxy, miniflare } = await startRegion(context);
  const id = await newSubject();
  const { text } = (await first.item(id)).ok();
  const cache = await (await miniflare.getCaches()).open("seawall-v1");
  const key = `https://${HOST}/${encodeURIComponent(proxy.url)}/edge/v1/items/posts/${id}`;
  await eventuallyEqual(async () => (await cache.match(key))?.text(), text);
});

test("an expired regional copy is revalidated, and in an outage a cold isolate serves it stale", async (context) => {
  const { first, second, proxy } = await startRegion(context);
  const [revalidated, rescued] = [await newSubject(), await newSubject()];
  proxy.restate({ ageMs: 2900 });
  const { text } = (await first.item(revalidated)).ok();
  (await first.item(rescued)).ok();
  proxy.intercept = async () => "cut";
  await untilStale(() => first.item(rescued));
  assert.equal((await untilStale(() => second.item(rescued))).text, text);

  proxy.intercept = undefined;
  const reply = await second.item(revalidated);
  assert.deepEqual([reply.text, isStale(reply)], [text, false]);
  assert.equal(proxy.callsFor("/edge", revalidated).at(-1)!.answer!.status, 304);
});
