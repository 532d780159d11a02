// The checker itself, on histories that are written out.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { check } from "../../tools/chaos/checks/index.ts";
import { COMMON_FAULTS, KAFKA_FAULTS } from "../../tools/chaos/faults/index.ts";
import type { Click, CountRead, Episode, ItemRead, ItemWrite, OwnRead, Request } from "../../tools/chaos/history.ts";
import { planRun } from "../../tools/chaos/schedule.ts";
import type { Snapshot } from "../../tools/chaos/snapshot.ts";

/** Every request takes 10 ms at an origin and succeeds, unless a test says otherwise. */
const at = (start: number) => ({ door: "origin-0" as const, id: "post", start, end: start + 10, status: 200 });
const FAILED = { status: 503 };

function click(start: number, liked: boolean, more: Partial<Click> = {}): Click {
  return { kind: "click", ...at(start), user: "ann", said: liked ? "up" : "nothing", count: null, ...more };
}
const own = (start: number, liked: boolean): OwnRead => ({
  kind: "own",
  ...at(start),
  user: "ann",
  said: liked ? "up" : "nothing",
});
const counted = (start: number, count: number, stale = false): CountRead => ({
  kind: "count",
  ...at(start),
  count,
  stale,
});
const write = (start: number, revision: number, more = {}): ItemWrite => ({
  kind: "write",
  ...at(start),
  revision,
  ...more,
});
const item = (start: number, revision: number, stale = false): ItemRead => ({
  kind: "item",
  ...at(start),
  revision,
  stale,
});
const fault = (more: Partial<Episode>): Episode => ({
  fault: "some",
  start: 1000,
  end: 6000,
  recovered: 7000,
  ...more,
});

/** Stores that agree that these users like the post. */
function holding(...users: string[]): Snapshot {
  const members = users.map((user) => ({ user, said: "up" as const, version: 5 }));
  const lane = { id: "post", lane: 0 };
  return {
    rows: members.map((member) => ({ ...lane, ...member })),
    laneCounts: [{ ...lane, likes: users.length }],
    subjectCounts: [{ id: "post", likes: users.length }],
    items: new Map(),
    lanes: [{ ...lane, loaded: true, likes: users.length, members }],
    lastReads: [],
  };
}

function broken(requests: Request[], snapshot: Snapshot, episodes: Episode[] = [], before: string[] = []): string[] {
  const violations = check({ likersBefore: new Map([["post", before]]), requests, episodes }, snapshot);
  return [...new Set(violations.map(({ rule }) => rule))];
}

/** The states of Ann's like with which a run passes. */
function endings(requests: Request[], episodes?: Episode[]): string[] {
  const states = Object.entries({ liked: holding("ann"), unliked: holding() });
  return states.filter(([, snapshot]) => broken(requests, snapshot, episodes).length === 0).map(([state]) => state);
}

test("a changed reaction is under its old name or its new one, and never under both or neither", () => {
  const clicks = [click(0, true, { said: "clap" }), click(5000, true)];
  const seeing = (start: number, up: number, clap: number) =>
    broken([...clicks, { ...counted(start, 1), reactions: { up, down: 0, clap } }], holding("ann"));
  assert.deepEqual([seeing(6000, 0, 5), seeing(6000, 1, 0)], [[], []]);
  assert.deepEqual([seeing(6000, 1, 5), seeing(6000, 0, 0)], [["one reaction"], ["one reaction"]]);
  assert.deepEqual(seeing(8000, 0, 5), ["fresh counts"]);
  assert.deepEqual(broken(clicks.slice(0, 1), holding("ann")), ["final state"]);
});

describe("a pair's final state", () => {
  test("is that of the last acknowledged call, and nobody likes without a call", () => {
    assert.deepEqual(endings([]), ["unliked"]);
    assert.deepEqual(endings([click(0, true)]), ["liked"]);
    assert.deepEqual(endings([click(0, true), click(20, false)]), ["unliked"]);
  });

  test("is either one after calls that overlap, or a last call that failed", () => {
    assert.deepEqual(endings([click(0, true), click(5, false)]), ["liked", "unliked"]);
    assert.deepEqual(endings([click(0, true), click(20, false, FAILED)]), ["liked", "unliked"]);
  });

  test("is never that of a call which failed before an acknowledged one", () => {
    assert.deepEqual(endings([click(0, true, FAILED), click(20, false)]), ["unliked"]);
  });

  test("may swap within the clocks' skew, but only in an outage", () => {
    const skewed = [fault({ skewMs: 500 })];
    assert.deepEqual(endings([click(2000, true), click(2400, false)], skewed), ["liked", "unliked"]);
    assert.deepEqual(endings([click(2000, true), click(2600, false)], skewed), ["unliked"]);
    assert.deepEqual(endings([click(2000, true, { count: 1 }), click(2400, false, { count: 0 })], skewed), ["unliked"]);
  });

  test("may lack only the last 2 s before all of Redis died", () => {
    const crash = [fault({ start: 5000, losesUnsynced: true })];
    assert.deepEqual(endings([click(3100, true)], crash), ["liked", "unliked"]);
    assert.deepEqual(endings([click(2900, true)], crash), ["liked"]);
    assert.deepEqual(endings([click(5500, true)], crash), ["liked"]);
    assert.deepEqual(endings([click(3100, true)], [fault({ start: 5000, outage: true })]), ["liked"]);
  });
});

describe("the stores", () => {
  const brokenBy = (change: (snapshot: Snapshot) => unknown): string[] => {
    const snapshot = holding("ann");
    change(snapshot);
    return broken([click(0, true), write(0, 1), write(20, 2)], snapshot);
  };
  const emptied = { likes: 0, members: [] };

  test("count each row once", () => {
    assert.deepEqual(
      brokenBy(({ laneCounts }) => laneCounts[0].likes++),
      ["counts equal rows"],
    );
    assert.deepEqual(
      brokenBy(({ subjectCounts }) => subjectCounts.pop()),
      ["counts equal rows"],
    );
    assert.deepEqual(
      brokenBy(({ lanes }) => lanes[0].likes++),
      ["counts equal rows"],
    );
    assert.deepEqual(broken([click(0, true)], holding("ann", "ann")), ["final state"]);
  });

  test("agree, except that a lane which is not loaded may lack members", () => {
    assert.deepEqual(
      brokenBy(({ lanes }) => Object.assign(lanes[0], emptied)),
      ["tiers agree"],
    );
    assert.deepEqual(
      brokenBy(({ lanes }) => Object.assign(lanes[0], emptied, { loaded: false })),
      [],
    );
    assert.deepEqual(
      brokenBy(({ lanes }) => Object.assign(lanes[0], { loaded: false }).members[0].version++),
      ["tiers agree"],
    );
    assert.deepEqual(
      brokenBy(({ lastReads }) => lastReads.push(counted(0, 2))),
      ["tiers agree"],
    );
  });

  test("hold and serve an item's last write", () => {
    assert.deepEqual(
      brokenBy(({ items }) => items.set("post", 1)),
      ["final state"],
    );
    assert.deepEqual(
      brokenBy(({ items, lastReads }) => items.set("post", 2) && lastReads.push(item(0, 1))),
      ["tiers agree"],
    );
  });
});

describe("reads", () => {
  const brokenBy = (read: Request, episodes?: Episode[]): string[] =>
    broken([click(2000, true), write(0, 1), write(2000, 2), read], holding("ann", "bob"), episodes, ["bob"]);

  test("show a user's own like at once, except in an outage", () => {
    assert.deepEqual(brokenBy(own(2005, false)), []);
    assert.deepEqual(brokenBy(own(2011, false)), ["own likes"]);
    assert.deepEqual(brokenBy(own(2011, false), [fault({})]), ["own likes"]);
    assert.deepEqual(brokenBy(own(2011, false), [fault({ outage: true })]), []);
    assert.deepEqual(brokenBy(own(7001, false), [fault({ outage: true })]), ["own likes"]);
  });

  test("give a count of at most 2 s ago unless it is marked, in an outage too", () => {
    assert.deepEqual(brokenBy(counted(4000, 1)), []);
    assert.deepEqual(brokenBy(counted(4011, 1), [fault({ outage: true })]), ["fresh counts"]);
    assert.deepEqual(brokenBy(counted(4011, 1, true)), []);
    assert.deepEqual(brokenBy(click(4011, true, { count: 1 })), ["fresh counts"]);
  });

  test("never give a count that was not true, such as 0 for an unknown one", () => {
    assert.deepEqual(brokenBy(counted(1000, 2)), ["fresh counts"]);
    assert.deepEqual(brokenBy(counted(4011, 0, true)), ["fresh counts"]);
  });

  test("give an item of at most 3.5 s ago unless it is marked", () => {
    assert.deepEqual(brokenBy(item(5500, 1)), []);
    assert.deepEqual(brokenBy(item(5511, 1)), ["fresh items"]);
    assert.deepEqual(brokenBy(item(5511, 1, true)), []);
    assert.deepEqual(brokenBy(item(5511, 3, true)), ["fresh items"]);
  });
});

describe("service", () => {
  const brokenBy = (more: Partial<Click>, episode?: Partial<Episode>): string[] =>
    broken([click(4500, false, more)], holding(), episode && [fault(episode)]);

  test("answers in time, unless the request went straight to a frozen origin", () => {
    assert.deepEqual(brokenBy({ end: 9000 }), ["no hang"]);
    assert.deepEqual(brokenBy({ end: 9000 }, { absent: "origin-0" }), []);
    assert.deepEqual(brokenBy({ end: 9000, door: "edge" }), []);
    assert.deepEqual(brokenBy({ end: 12_000, door: "edge" }, { absent: "origin-0" }), ["no hang"]);
  });

  test("takes likes during a fault where they can be made safe, and never answers 500", () => {
    assert.deepEqual(brokenBy(FAILED, { outage: true }), ["stays up"]);
    assert.deepEqual(brokenBy(FAILED, { refusals: true }), []);
    assert.deepEqual(brokenBy({ status: 500 }, { refusals: true }), ["stays up"]);
  });

  test("recovers", () => {
    assert.deepEqual(brokenBy({}, { recovered: Infinity }), ["recovers"]);
  });
});

test("any 20 seeds in a row have every fault in both modes, and wipe Redis only in the strict one", () => {
  const wanted = Object.keys(COMMON_FAULTS).flatMap((name) => [`${name} database`, `${name} replica`]);
  for (const first of [0, 1, 7, 123_456]) {
    const plans = Array.from({ length: 20 }, (_, index) => planRun(first + index));
    const met = new Set(plans.flatMap(({ faults, ack }) => faults.map((name) => `${name} ${ack}`)));
    assert.deepEqual(
      wanted.filter((each) => !met.has(each)),
      ["flush-redis replica"],
    );
  }
});

test("any 5 seeds in a row with Kafka have each of its faults in both modes", () => {
  for (const first of [0, 1, 7, 123_456]) {
    const plans = Array.from({ length: 5 }, (_, index) => planRun(first + index, { kafka: true }));
    for (const name of Object.keys(KAFKA_FAULTS)) {
      const modes = plans.filter(({ faults }) => faults.includes(name)).map(({ ack }) => ack);
      assert.deepEqual(new Set(modes), new Set(["database", "replica"]), name);
    }
  }
});
