import assert from "node:assert/strict";
import { test } from "node:test";
import { fresh, together } from "../../tools/stack/index.ts";
import { frozen, type Interceptor, problem } from "./proxy.ts";
import { assertUnavailable, edgeForTest, siteForFile, UNLIMITED } from "./rig.ts";

const site = await siteForFile();

const refusing: Interceptor = async () => problem(503, "overloaded", { "seawall-unapplied": "1" });
const cutting: Interceptor = async () => "cut";

for (const [fault, intercept] of Object.entries({ refuse: refusing, "hang up": cutting })) {
  for (const kind of ["reads", "likes"]) {
    test(`origins that all ${fault} get few more calls than there are ${kind}`, async (context) => {
      const { edge, proxies } = await edgeForTest(context, site, { ...UNLIMITED, origins: 3 });
      for (const proxy of proxies) proxy.intercept = intercept;
      const ask = () => (kind === "reads" ? edge.item(fresh()) : edge.like(fresh(), "fan"));
      for (const reply of await together(250, ask, 1)) assertUnavailable(reply);
      const calls = proxies.flatMap((proxy) => proxy.calls).length;
      assert.ok(calls > 250 && calls <= 250 * 1.2, `${calls} calls`);
    });
  }
}

test("origins that stay slow get few more calls than there are reads", async (context) => {
  const { edge, proxies } = await edgeForTest(context, site, { origins: 2 });
  for (const proxy of proxies) proxy.intercept = frozen;
  assertUnavailable(await edge.item(fresh()));
  const id = fresh();
  for (const reply of await together(200, (index) => edge.item(id + index), 200)) assertUnavailable(reply);
  const calls = proxies.flatMap((proxy) => proxy.callsFor("/edge", id)).length;
  assert.ok(calls >= 200 && calls <= 200 * 1.2, `${calls} calls`);
});

for (const [fault, intercept] of Object.entries({ freezes: frozen, "hangs up": cutting, refuses: refusing })) {
  test(`when one origin ${fault}, far more reads than the budget holds move to the other`, async (context) => {
    const { edge, proxy } = await edgeForTest(context, site, { origins: 2 });
    proxy.intercept = intercept;
    const statuses = await together(120, async () => (await edge.item(fresh())).status, 120);
    assert.deepEqual(new Set(statuses), new Set([404]));
  });
}
