// Short runs on a real stack: the promises hold, and the checker notices when a defence is gone.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { startMysql } from "../../tools/stack/index.ts";
import type { Rule } from "../../tools/chaos/checks/violation.ts";
import { describeOutcome, describePlan } from "../../tools/chaos/report.ts";
import type { Defence } from "../../tools/chaos/rig/sabotage.ts";
import { runPlan } from "../../tools/chaos/run.ts";
import { planRun } from "../../tools/chaos/schedule.ts";

const mysql = await startMysql();
after(() => mysql.kill());

test("the promises hold through the faults that the defences are for, a move of slots and a power cut", async (context) => {
  const faults = ["lag-and-kill-primary", "cut-origin", "slow-loads", "move-slots", "kill-everything"];
  const plan = { ...planRun(1), faults };
  const outcome = await runPlan({ mysql }, plan);
  context.diagnostic(`${describePlan(plan)}\n${describeOutcome(outcome)}`);
  assert.deepEqual(outcome.violations, []);
});

test("items stay fresh when the follower of the binary log dies amid updates", async () => {
  const outcome = await runPlan({ mysql }, planRun(1, { fault: "kill-follower" }));
  assert.deepEqual(outcome.violations, [], describeOutcome(outcome));
});

const BROKEN_WITHOUT: [Defence, Rule][] = [
  ["wait", "final state"],
  ["repairs", "tiers agree"],
  ["fencing", "fresh items"],
];

for (const [without, rule] of BROKEN_WITHOUT) {
  test(`without ${without}, "${rule}" is violated`, async () => {
    const outcome = await runPlan({ mysql }, planRun(1, { without }));
    assert.ok(
      outcome.violations.some((violation) => violation.rule === rule),
      describeOutcome(outcome),
    );
  });
}
