import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { eventuallyEqual, Failure, run, seededRandom } from "../../stack/index.ts";
import { drain } from "../load/likes.ts";
import { type Benchmark, medians, roundsOf } from "../method.ts";
import { findProgram } from "../programs.ts";
import { type Rig, withRig } from "../rig.ts";

const LIKES_PER_SUBJECT = 10;
const LIKES_PER_USER = 5;
const MOST_SECONDS_PER_MILLION = 60;
const FIRST_LIKE_MS = Date.UTC(2020, 0, 1);

interface Round {
  importSeconds: number;
  importMb: number;
  exportSeconds: number;
  exportMb: number;
}

/** A site's table in the order of time: subjects by Zipf's law, users at random, and no pair twice. */
function siteLikes(rows: number): string[] {
  const [random, pairs] = [seededRandom(1), new Set<string>()];
  while (pairs.size < rows) {
    const subject = Math.floor((rows / LIKES_PER_SUBJECT) ** random());
    pairs.add(`posts,post-${subject},user-${Math.floor((random() * rows) / LIKES_PER_USER)}`);
  }
  const at = (index: number): string => new Date(FIRST_LIKE_MS + index * 60_000).toISOString().replace(".000", "");
  return [...pairs].map((pair, index) => `${pair},${at(index)},false`);
}

async function timed({ origin, place }: Rig, ...args: string[]): Promise<{ seconds: number; mb: number; out: string }> {
  const report = join(place.folder, "time.txt");
  const out = await run([findProgram("time"), "--format=%e %M", `--output=${report}`, ...origin.seawall, ...args]);
  const [seconds, kilobytes] = readFileSync(report, "utf8").split(" ").map(Number);
  return { seconds, mb: kilobytes / 1024, out };
}

async function checkStored({ site }: Rig, likes: readonly string[]): Promise<void> {
  await drain(site);
  const [sums] = await site.sql(
    `SELECT (SELECT COUNT(*) FROM likes WHERE liked) AS likes, (SELECT SUM(likes) FROM lane_counts) AS lanes,
      (SELECT SUM(total) FROM subjects) AS totals`,
  );
  if (Object.values(sums).some((sum) => sum !== likes.length)) {
    throw new Failure(`${likes.length} likes were imported, but MySQL has ${JSON.stringify(sums)}`);
  }
  const ofTopPost = likes.filter((like) => like.startsWith("posts,post-1,")).length;
  await eventuallyEqual(() => site.client.count("post-1"), ofTopPost);
}

async function moveInAndOut(rig: Rig, likes: readonly string[]): Promise<Round> {
  const [file, content] = [join(rig.place.folder, "likes.csv"), ["ns,id,user,at,visitor", ...likes, ""]];
  writeFileSync(file, content.join("\n"));
  // A count that is cached beforehand must follow too.
  await rig.site.client.count("post-1");
  const imported = await timed(rig, "import", file);
  await checkStored(rig, likes);

  const exported = await timed(rig, "export");
  if (exported.out.split("\n").toSorted().join("\n") !== content.toSorted().join("\n")) {
    throw new Failure("the export differs from the file that was imported");
  }
  return {
    importSeconds: imported.seconds,
    importMb: imported.mb,
    exportSeconds: exported.seconds,
    exportMb: exported.mb,
  };
}

export const importAndExport: Benchmark = {
  title: "A site's likes imported from CSV, and exported again",
  needs: ["time"],
  async run(plan) {
    const likes = siteLikes(plan.quick ? 100_000 : 1_000_000);
    const rounds: Round[] = [];
    while (rounds.length < roundsOf(plan)) rounds.push(await withRig({}, (rig) => moveInAndOut(rig, likes)));

    const { importSeconds, importMb, exportSeconds, exportMb } = medians(rounds);
    const [size, atMost] = [likes.length.toLocaleString("en"), (MOST_SECONDS_PER_MILLION * likes.length) / 1_000_000];
    return {
      rates: [],
      figures: [
        { name: `Importing ${size} likes`, value: importSeconds, unit: "s", atMost },
        { name: "The import's peak memory", value: importMb, unit: "MB" },
        { name: `Exporting ${size} likes`, value: exportSeconds, unit: "s", atMost },
        { name: "The export's peak memory", value: exportMb, unit: "MB" },
      ],
    };
  },
};
