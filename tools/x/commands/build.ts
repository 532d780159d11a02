import { buildOrigin, buildWorker, Failure } from "../../stack/index.ts";

const BUILDS = new Map<string, () => Promise<string>>([
  ["origin", buildOrigin],
  ["edge", buildWorker],
]);

export const help = `Builds the origin and the Worker with optimisation, and prints where they are.

  ./x build origin   only the seawall binary
  ./x build edge     only the Worker`;

export async function main(args: string[]): Promise<void> {
  for (const name of args.length > 0 ? args : BUILDS.keys()) {
    const build = BUILDS.get(name);
    if (!build) throw new Failure(`cannot build "${name}"; choose origin or edge`);
    console.log(await build());
  }
}
