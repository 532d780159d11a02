import assert from "node:assert/strict";
import { test } from "node:test";
import { describeOutcome } from "../../tools/chaos/report.ts";
import { runPlan } from "../../tools/chaos/run.ts";
import { planRun } from "../../tools/chaos/schedule.ts";
import { buildOrigin, startKafka, startMysql } from "../../tools/stack/index.ts";

test("the promises hold while a consumer and then the broker die", async (context) => {
  await buildOrigin({ kafka: true });
  const [mysql, kafka] = await Promise.all([startMysql(), startKafka()]);
  context.after(() => Promise.all([mysql.kill(), kafka.kill()]));
  const plan = { ...planRun(1, { kafka: true }), faults: ["kill-consumer", "kill-kafka"] };
  const outcome = await runPlan({ mysql, kafka }, plan);
  assert.deepEqual(outcome.violations, [], describeOutcome(outcome));
});
