import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  eventually,
  ROOT,
  run,
  scratchPlace,
  startRegions,
  startServers,
  stopRegions,
  untilFollowed,
  WATCHED_SHOP,
} from "../../tools/stack/index.ts";
import { deployed } from "./rig.ts";

const RULES = deployed("alerts.yml");
const MINUTES = 30;
const rules = readFileSync(RULES, "utf8");
const alerts = [...rules.matchAll(/- alert: (\w+)/g)].map(([, name]) => name);

/** What a healthy origin on one Redis and Kafka, with another region, really reports: each series, with its value. */
async function scrape(): Promise<[series: string, value: string][]> {
  const servers = await startServers({ redis: "single", kafka: true });
  const config = { redis: { timeout: "10s" }, namespaces: WATCHED_SHOP };
  const regions = await startRegions({ here: { servers, config }, there: { servers: {} } });
  const [{ site }] = regions;
  try {
    await eventually(async () => (await site.client.metric("seawall_follower_lag_seconds")) < 10);
    await untilFollowed(site);
    await eventually(async () => typeof (await site.client.status()).kafka?.lag === "number");
    await site.client.likeAll("a", ["ann"]);
    await site.client.count("a");
    await site.client.drain();
    (await site.client.admin("POST", "/admin/reconcile")).ok();
    const { text } = (await site.client.admin("GET", "/metrics")).ok();
    return [...`${text}up 1\n`.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name, labels, value]) => [
      `${name}{job="seawall"${labels ? `,${labels}` : ""}}`,
      value,
    ]);
  } finally {
    await stopRegions(regions);
    await servers.stop();
  }
}

const healthy = await scrape();
const steady = (value: string | number): string => `${value}+0x${MINUTES}`;
const RISING = `0+60x${MINUTES}`;

/** For each alert, the series that go wrong and how, in promtool's notation. */
const TROUBLES: Record<string, [series: RegExp, values: string]> = {
  SeawallOriginDown: [/^up\{/, steady(0)],
  SeawallRefusing: [/replies_total.*status="503"/, RISING],
  SeawallSlow: [/reply_seconds_bucket.*le="(4\.\d+|\+Inf)"/, RISING],
  SeawallMysqlDown: [/mysql_up/, steady(0)],
  SeawallRedisDown: [/redis_lanes_down/, steady(5)],
  SeawallSourceDown: [/source_up.*namespace="goods"/, steady(0)],
  SeawallFollowerBehind: [/source_lag_seconds/, RISING],
  SeawallAuditFoundStale: [/audit_stale/, RISING],
  SeawallKafkaDown: [/kafka_up/, steady(0)],
  SeawallDeadLetters: [/kafka_dead_letters/, RISING],
  SeawallRegionBehind: [/follower_lag_seconds.*kind="region"/, RISING],
  SeawallDeliveryBehind: [/follower_lag_seconds.*kind="kafka"/, RISING],
  SeawallChangesMissed: [/follower_missed_seconds.*kind="region"/, RISING],
  SeawallReplicaMissing: [/redis_replicas/, `1 ${steady(0)}`],
  SeawallRedisMemoryHigh: [/redis_used_bytes/, steady(4_000_000_000)],
  SeawallBacklogOld: [/backlog_oldest_seconds/, RISING],
  SeawallSetAside: [/set_aside/, steady(1)],
  SeawallOutboxFilling: [/outbox_operations/, steady(3_000_000)],
  SeawallServingStale: [/reads_total.*tier="stale"/, RISING],
  SeawallHotKeyShortOfReplicas: [/hot_keys_short_of_replicas/, steady(1)],
  SeawallDriftRepaired: [/reconcile_repaired/, steady(2)],
  // promtool's clock starts at 0.
  SeawallReconcilerOverdue: [/reconcile_finished_seconds/, steady(-3 * 3600)],
};

function scenario(alert?: string): object {
  const [wrong, values] = alert ? TROUBLES[alert] : [];
  const firing = 'count by (alertname) (ALERTS{alertstate="firing"})';
  return {
    name: alert ?? "healthy",
    interval: "1m",
    input_series: healthy.map(([series, value]) => ({ series, values: wrong?.test(series) ? values : steady(value) })),
    promql_expr_test: [
      {
        expr: firing,
        eval_time: `${MINUTES}m`,
        exp_samples: alert ? [{ labels: `{alertname="${alert}"}`, value: 1 }] : [],
      },
    ],
  };
}

test("promtool accepts the rules", async () => {
  assert.match(await run(["promtool", "check", "rules", RULES]), new RegExp(`SUCCESS: ${alerts.length} rules found`));
});

test("an origin reports every metric that the rules name", () => {
  const reported = new Set(healthy.map(([series]) => series.split("{")[0]));
  const named = new Set(rules.match(/seawall_\w+/g));
  assert.notEqual(named.size, 0);
  assert.deepEqual([...named.difference(reported)], []);
});

test("a healthy origin raises no alert, and each trouble raises its own and no other", async () => {
  const file = join(scratchPlace().folder, "scenarios.json");
  writeFileSync(file, JSON.stringify({ rule_files: [RULES], tests: [undefined, ...alerts].map(scenario) }));
  assert.match(await run(["promtool", "test", "rules", file]), /SUCCESS/);
});

test("the runbook explains every alert", () => {
  const runbook = readFileSync(join(ROOT, "docs/runbook.md"), "utf8");
  assert.deepEqual(runbook.match(/(?<=^\| `)Seawall\w+/gm), alerts);
});
