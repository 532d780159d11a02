import assert from "node:assert/strict";
import { test } from "node:test";
import { seededRandom } from "../../tools/stack/index.ts";
import { zipf } from "../../tools/bench/load/items.ts";
import { alternate } from "../../tools/bench/method.ts";
import { formatTables } from "../../tools/bench/report/tables.ts";

test("sides run in turn, and the warm-up is left out of their medians", async () => {
  const order: string[] = [];
  const side = (name: string, rates: number[]) => async (seconds: number) => {
    order.push(`${name}${seconds}`);
    return { rate: rates.shift() };
  };
  const results = await alternate({ quick: false }, 5, side("a", [1000, 30, 9, 20]), side("b", [0, 1, 3, 2]));
  assert.deepEqual(order, ["a1", "b1", "a5", "b5", "a5", "b5", "a5", "b5"]);
  assert.deepEqual(results, [{ rate: 20 }, { rate: 2 }]);
});

test("a figure meets its target only on the right side of the bound", () => {
  const verdict = (value: number, bound: object) => {
    const figures = [{ name: "figure", unit: "", value, ...bound }];
    return /met|missed/.exec(formatTables(new Map([["B0", { rates: [], figures }]])))?.[0];
  };
  assert.deepEqual(
    [1.999, 2, NaN].map((value) => verdict(value, { atLeast: 2 })),
    ["missed", "met", "missed"],
  );
  assert.deepEqual(
    [0, 16, 16.1].map((value) => verdict(value, { atMost: 16 })),
    ["met", "met", "missed"],
  );
  assert.deepEqual(
    [0, 1].map((value) => verdict(value, { atMost: 0 })),
    ["met", "missed"],
  );
  assert.equal(verdict(1, {}), undefined);
});

test("ranks are drawn in proportion to 1 / rank", () => {
  const draw = zipf(3, seededRandom(1));
  const counts = [0, 0, 0];
  for (let index = 0; index < 110_000; index++) counts[draw()]++;
  assert.deepEqual(
    counts.map((count) => Math.round(count / 1000)),
    [60, 30, 20],
  );
});
