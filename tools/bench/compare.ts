import { startSite } from "../stack/index.ts";
import { alternate, type Benchmark, ratio } from "./method.ts";
import { withRig, type Workload } from "./rig.ts";

/** Runs a workload on this build and on `binary` in turn. Each has a site of its own on the same servers. */
export function compareBuilds({ unit, seconds, prepare }: Workload, binary: string): Benchmark {
  return {
    title: `This build against ${binary}`,
    needs: ["wrk"],
    run: (plan) =>
      withRig({}, async (rig) => {
        const site = await startSite(rig, { binary });
        const otherRig = { ...rig, site, origin: await rig.own(Promise.resolve(site.origins[0])) };
        const [ours, other] = await alternate(plan, seconds, await prepare(rig, plan), await prepare(otherRig, plan));
        return {
          rates: [
            { name: "This build", unit, ...ours },
            { name: "The other build", unit, ...other },
          ],
          figures: [ratio("This build against the other", ours, other)],
        };
      }),
  };
}
