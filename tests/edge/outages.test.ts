import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, eventuallyEqual, fresh, together } from "../../tools/stack/index.ts";
import { type Call, frozen, LIKES, problem } from "./proxy.ts";
import { assertUnavailable, edgeForTest, isStale, query, readCount, siteForFile, untilStale } from "./rig.ts";

const site = await siteForFile();
const origin = site.client;

const hasClicks = (call: Call) => call.path === LIKES && call.entries.length > 0;

for (const fault of ["dead", "frozen"]) {
  test(`with its origin ${fault}, the edge refuses likes, serves stale, and recovers`, async (context) => {
    const { edge, proxy } = await edgeForTest(context, site);
    const id = fresh();
    await origin.putItem(id, { v: 1 });
    (await edge.like(id, "early")).ok();
    await eventuallyEqual(() => edge.count(id), 1);
    (await edge.item(id)).ok();

    if (fault === "dead") await proxy.close();
    else proxy.intercept = frozen;
    const unknown = [
      edge.like(id, "late"),
      readCount(edge, fresh()),
      edge.item(fresh()),
      edge.call("GET", `/v1/me/liked/posts?id=${id}`, { token: edge.token("early") }),
    ];
    for (const reply of await Promise.all(unknown)) assertUnavailable(reply);
    const stale = await Promise.all([untilStale(() => readCount(edge, id)), untilStale(() => edge.item(id))]);
    assert.deepEqual(
      stale.map((reply) => reply.json()),
      [{ count: 1 }, { v: 1 }],
    );
    // Were each to wait for the origin, these would take 40 s.
    const started = performance.now();
    for (const reply of await together(20, () => edge.item(id), 1)) assert.ok(isStale(reply));
    assert.ok(performance.now() - started < 10_000);

    if (fault === "dead") await proxy.listen();
    else proxy.intercept = undefined;
    (await edge.like(id, "late")).ok();
    await eventuallyEqual(() => edge.count(id), 2);
    await eventually(async () => !isStale((await edge.item(id)).ok()));
  });

  test(`with one of two origins ${fault}, likes and reads go on, and later it is used again`, async (context) => {
    const { edge, proxies } = await edgeForTest(context, site, { origins: 2 });
    const [first, second] = proxies;
    const post = fresh();
    (await edge.like(post, "before")).ok();
    assert.equal(second.calls.length, 0);

    if (fault === "dead") await first.close();
    else first.intercept = frozen;
    assert.equal(await edge.count(fresh()), 0);
    await together(100, async (index) => (await edge.like(post, `user${index}`)).ok(), 10);
    assert.equal(first.calls.filter(hasClicks).length, 1);

    if (fault === "dead") await first.listen();
    else first.intercept = undefined;
    await eventually(async () => {
      (await edge.like(post, "before")).ok();
      return first.calls.filter(hasClicks).length > 1;
    });
    await origin.drain();
    assert.equal((await origin.likers(post)).length, 101);
  });

  test(`a new isolate loses no like to a first origin that is ${fault}`, async (context) => {
    const { edge, proxy } = await edgeForTest(context, site, { origins: 2 });
    if (fault === "dead") await proxy.close();
    else proxy.intercept = frozen;
    assert.deepEqual((await edge.like(fresh(), "fan")).json(), { liked: true, changed: true, count: 1 });
  });
}

test("nothing is served past max_stale", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const id = fresh();
  proxy.restate({ maxStaleMs: 2000 });
  (await readCount(edge, id)).ok();
  await proxy.close();
  await untilStale(() => readCount(edge, id));
  await eventually(async () => assertUnavailable(await readCount(edge, id)));
});

test("a batch whose reply was lost is not repeated", async (context) => {
  const { edge, proxies } = await edgeForTest(context, site, { origins: 2 });
  const post = fresh();
  proxies[0].intercept = async (call) => {
    const answer = await call.forward();
    return hasClicks(call) ? "cut" : answer;
  };
  assertUnavailable(await edge.like(post, "fan"));
  assert.equal(proxies.flatMap((proxy) => proxy.callsFor(LIKES, post)).length, 1);
  assert.deepEqual((await edge.like(post, "fan")).json(), { liked: true, changed: false, count: 1 });
});

test("a batch that is known to be unapplied goes to the next origin", async (context) => {
  const { edge, proxies } = await edgeForTest(context, site, { origins: 2 });
  const post = fresh();
  const overloaded = problem(503, "overloaded", { "seawall-unapplied": "true" });
  proxies[0].intercept = async (call) => (hasClicks(call) ? overloaded : call.forward());
  assert.deepEqual((await edge.like(post, "fan")).json(), { liked: true, changed: true, count: 1 });
  assert.deepEqual(
    proxies.map((proxy) => proxy.callsFor(LIKES, post).length),
    [1, 1],
  );
});

test("a batch that arrives after its caller got 503 cannot undo the caller's next click", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const post = fresh();
  proxy.intercept = async (call) => (hasClicks(call) ? { status: 502, headers: {}, text: "" } : call.forward());
  assertUnavailable(await edge.like(post, "fan"));
  proxy.intercept = undefined;
  (await edge.like(post, "fan", false)).ok();
  const late = await proxy.callsFor(LIKES, post)[0].forward();
  assert.ok("seawall-unapplied" in late.headers, late.text);
  assert.equal(await edge.liked(post, "fan"), false);
});

for (const [place, isHeld] of Object.entries({
  "on its way": hasClicks,
  "in the edge, behind a probe": (call: Call) => !hasClicks(call),
})) {
  test(`a like that waited ${place} does not undo a later unlike`, async (context) => {
    const { edge, proxy } = await edgeForTest(context, site);
    const post = fresh();
    (await origin.like(post, "fan")).ok();
    proxy.intercept = async (call) => {
      if (isHeld(call)) {
        proxy.intercept = undefined;
        // Clicks that are closer together than the edge can date them count as simultaneous.
        await sleep(550);
        (await origin.like(post, "fan", false)).ok();
      }
      return call.forward();
    };
    (await edge.like(post, "fan")).ok();
    assert.equal(await edge.liked(post, "fan"), false);
  });
}

test("a batch is dated after its click, and to the same moment at an origin with another clock", async (context) => {
  const { edge, proxies } = await edgeForTest(context, site, { origins: 2 });
  const [post, aheadMs, waitMs] = [fresh(), 600_000, 700];
  proxies[0].intercept = async (call) => {
    const refusal = problem(503, "overloaded", { "seawall-unapplied": "1" });
    return hasClicks(call) ? sleep(waitMs, refusal) : call.forward();
  };
  proxies[1].intercept = async (call) => {
    const answer = await call.forward();
    answer.headers["seawall-clock-ms"] = `${Number(answer.headers["seawall-clock-ms"]) + aheadMs}`;
    return answer;
  };
  const clickedAt = Date.now();
  (await edge.like(post, "fan")).ok();
  const [first, second] = proxies.map((proxy) => JSON.parse(proxy.callsFor(LIKES, post)[0].text).made_by_ms);
  assert.ok(Math.min(first, second - aheadMs) >= clickedAt + 99);
  assert.ok(second - aheadMs - first < waitMs / 2, `${first} and ${second}`);
});

test("deadlines follow the origin's clock when it steps", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  let aheadMs = -600_000;
  proxy.intercept = async (call) => {
    const batch = JSON.parse(call.text);
    const madeBy = batch.made_by_ms && batch.made_by_ms - aheadMs;
    call.text = JSON.stringify({ ...batch, deadline_ms: batch.deadline_ms - aheadMs, made_by_ms: madeBy });
    const answer = await call.forward();
    answer.headers["seawall-clock-ms"] = `${Number(answer.headers["seawall-clock-ms"]) + aheadMs}`;
    return answer;
  };
  const post = fresh();
  (await edge.like(post, "first")).ok();
  assert.ok(JSON.parse(proxy.calls.at(-1)!.text).deadline_ms <= Date.now() + 2500);
  aheadMs = 600_000;
  assert.equal((await edge.like(post, "second")).json<{ changed: boolean }>().changed, true);
  assert.deepEqual(
    proxy.callsFor(LIKES, post).map((call) => call.answer!.status),
    [200, 503, 200],
  );
});

test("reads beyond the bound of the queue are refused, and the queue empties again", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const path = `/v1/me/liked/posts?${query(Array.from({ length: 100 }, (_, index) => `${index}`))}`;
  const read = () => edge.call("GET", path, { token: edge.token("fan") });
  proxy.intercept = frozen;
  const replies = await together(400, read, 400);
  for (const reply of replies) assertUnavailable(reply);
  assert.ok(replies.some((reply) => reply.detail === "too many requests are waiting at the edge"));
  proxy.intercept = undefined;
  (await read()).ok();
});
