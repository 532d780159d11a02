import { deepStrictEqual } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, fresh } from "../../stack/index.ts";
import { checkLikes, drain } from "../load/likes.ts";
import { importRows } from "../load/rows.ts";
import { peakMemoryBytes } from "../memory.ts";
import { type Benchmark, latencies, type Rate, type Result } from "../method.ts";
import { type Rig, withRig } from "../rig.ts";

const LIKES_PER_SECOND = 200;
const WARM_UP_MS = 3000;
const USUAL_MS = 20_000;
const JOB_MS = 30 * 60_000;
const LOOK_EVERY_MS = 1000;

/** Signed likes by new users, in turn on each of some subjects. They are sent on time, whatever the replies do. */
class Passers {
  sent = 0;
  readonly #rig: Rig;
  readonly #subjects: string[];

  constructor(rig: Rig, subjects: string[]) {
    this.#rig = rig;
    this.#subjects = subjects;
  }

  async during(name: string, work: Promise<unknown>): Promise<Rate> {
    const { client } = this.#rig.site;
    const times: Promise<number>[] = [];
    const like = async (): Promise<number> => {
      const sentMs = performance.now();
      (await client.like(this.#subjects[this.sent++ % this.#subjects.length], fresh())).ok();
      return performance.now() - sentMs;
    };
    const [startedMs, timer] = [performance.now(), setInterval(() => times.push(like()), 1000 / LIKES_PER_SECOND)];
    await work.finally(() => clearInterval(timer));
    const rate = (1000 * times.length) / (performance.now() - startedMs);
    const memoryBytes = peakMemoryBytes(this.#rig.origin);
    return { name, unit: "likes", rate, ...latencies(await Promise.all(times)), memoryBytes };
  }
}

async function measure(rig: Rig, name: string, passers: Passers, start: () => Promise<string>): Promise<Result> {
  const { client } = rig.site;
  await passers.during("", sleep(WARM_UP_MS));
  const usual = await passers.during(`Before ${name}`, sleep(USUAL_MS));
  const [startedMs, job] = [performance.now(), await start()];
  const isDone = async (): Promise<boolean> => sleep(LOOK_EVERY_MS, (await client.job(job)).state === "done");
  const meanwhile = await passers.during(`During ${name}`, eventually(isDone, JOB_MS));
  return {
    rates: [usual, meanwhile],
    figures: [
      { name: `Time for ${name}`, value: (performance.now() - startedMs) / 1000, unit: "s" },
      { name: `A like's p99 during ${name}`, value: meanwhile.p99Ms / usual.p99Ms, unit: "×", atMost: 2 },
    ],
  };
}

async function merge(rig: Rig, likes: number): Promise<Result> {
  await importRows(rig, "ns,id,user", likes, (index) => `posts,old,fan${index}`);
  const passers = new Passers(rig, ["old", "new"]);
  const start = () => rig.site.client.startJob("POST", "/admin/subjects/posts/old/merge", { into: "new" });
  const result = await measure(rig, `a merge of ${likes.toLocaleString("en")} likes`, passers, start);
  await checkLikes(rig, "new", likes + passers.sent);
  return result;
}

async function ban(rig: Rig, likes: number): Promise<Result> {
  await importRows(rig, "ns,id,user", likes, (index) => `posts,post${index},bot`);
  const passers = new Passers(rig, ["post0", "post1"]);
  const start = () => rig.site.client.startJob("PUT", "/admin/bans/bot");
  const result = await measure(rig, `a ban of ${likes.toLocaleString("en")} likes`, passers, start);
  await drain(rig.site);
  deepStrictEqual(await rig.site.sql("SELECT SUM(total) + 0e0 AS likes FROM subjects"), [{ likes: passers.sent }]);
  return result;
}

export const jobs: Benchmark = {
  title: "Likes while a merge and a ban run",
  needs: [],
  async run({ quick }) {
    const likes = quick ? 100_000 : 1_000_000;
    const results = [await withRig({}, (rig) => merge(rig, likes)), await withRig({}, (rig) => ban(rig, likes / 10))];
    return { rates: results.flatMap(({ rates }) => rates), figures: results.flatMap(({ figures }) => figures) };
  },
};
