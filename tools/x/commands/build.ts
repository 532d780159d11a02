import { writeFileSync } from "node:fs";
import { bundleButton, BUTTON_FILE } from "../../stack/button.ts";
import { buildOrigin, buildWorker, Failure } from "../../stack/index.ts";

async function buildButton(): Promise<string> {
  writeFileSync(BUTTON_FILE, await bundleButton());
  return BUTTON_FILE;
}

const BUILDS = new Map<string, () => Promise<string>>([
  ["button", buildButton],
  ["origin", buildOrigin],
  ["edge", buildWorker],
]);

export const help = `Builds the origin and the Worker with optimisation, and prints where they are.

  ./x build origin   only the seawall binary
  ./x build edge     only the Worker
  ./x build button   bundles shared/button into shared/assets/button.js, which those two serve`;

export async function main(args: string[]): Promise<void> {
  for (const name of args.length > 0 ? args : ["origin", "edge"]) {
    const build = BUILDS.get(name);
    if (!build) throw new Failure(`cannot build "${name}"; choose origin, edge or button`);
    console.log(await build());
  }
}
