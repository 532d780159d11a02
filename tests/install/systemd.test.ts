import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { attempt, buildOrigin, run, scratchPlace } from "../../tools/stack/index.ts";
import { deployed } from "./rig.ts";

// The validator wants the program to exist.
const unit = join(scratchPlace().folder, "seawall.service");
const text = readFileSync(deployed("seawall.service"), "utf8");
writeFileSync(unit, text.replace("/usr/local/bin/seawall", await buildOrigin()));

test("systemd finds no fault in the unit", async () => {
  const { status, stderr } = await attempt(["systemd-analyze", "verify", unit]);
  assert.equal(status, 0, stderr);
  // A setting that it does not understand is only mentioned.
  assert.doesNotMatch(stderr, /seawall\.service/);
});

test("systemd rates the unit's exposure at 2 of 10 or less", async () => {
  const report = await run(["systemd-analyze", "security", "--offline=true", unit]);
  assert.ok(Number(/exposure level for seawall\.service: ([\d.]+)/.exec(report)?.[1]) <= 2, report);
});
