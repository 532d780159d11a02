import { parseArgs } from "node:util";
import { buildOrigin, Failure, scratchPlace } from "../../stack/index.ts";
import { markdownTable } from "../../stack/table.ts";
import { recordFixture } from "../../upgrade/fixture.ts";
import { largeDatabase } from "../../upgrade/large-database.ts";
import { type Figures, measure } from "../../upgrade/measure.ts";
import { rehearse } from "../../upgrade/rehearsal.ts";
import { RELEASE, releasedBinary, releasedWorker } from "../../upgrade/released.ts";
import { integerFlag } from "../flags.ts";

export const help = `Tries the upgrade from format 1 with the release that wrote it, ${RELEASE}.

  ./x upgrade check     upgrades beside old origins and the old Worker, goes back, and upgrades again
  ./x upgrade measure   times the upgrade of a large site, and of one a tenth of its size
  ./x upgrade record    writes tests/upgrade/fixture again

  --released FILE   the released binary, with the kafka feature (built from git history)
  --worker DIR      the released Worker, for check (built from git history)
  --millions N      how many million likes the large site has, for measure (10)
  --dir DIR         keeps the databases that measure makes, and uses those that are there`;

export async function main(args: string[]): Promise<void> {
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      released: { type: "string" },
      worker: { type: "string" },
      millions: { type: "string", default: "10" },
      dir: { type: "string" },
    },
  });
  const job = positionals.join(" ");
  if (!["check", "measure", "record"].includes(job))
    throw new Failure("say check, measure or record; see ./x upgrade --help");
  const likes = 1_000_000 * integerFlag("millions", values.millions, 1, 100);
  const released = await releasedBinary(values.released);
  if (job === "record") {
    // No origin of this checkout runs, so none is built.
    process.env.SEAWALL_BIN = released;
    return recordFixture(released);
  }
  if (job === "check") return rehearse(released, await releasedWorker(values.worker));

  await buildOrigin();
  const [folder, columns] = [values.dir ?? scratchPlace().folder, [] as Figures[]];
  for (const size of [likes / 10, likes]) {
    columns.push(await measure(released, await largeDatabase(released, size, folder), size));
  }
  const rows = [...columns[1].keys()].map((name) => [name, ...columns.map((figures) => figures.get(name) ?? "")]);
  console.log(markdownTable(["", "A tenth", "The whole"], rows));
}
