import type { Benchmark } from "./method.ts";
import type { Workload } from "./rig.ts";
import { bytes } from "./workloads/bytes.ts";
import { commitsWithFeed, committedLikes, sustainedLikes } from "./workloads/committed-likes.ts";
import { cost, vitessCost } from "./workloads/cost.ts";
import { embedded } from "./workloads/embedded.ts";
import { feed, feedReads } from "./workloads/feed.ts";
import { hotRead, hotReads } from "./workloads/hot-read.ts";
import { importAndExport } from "./workloads/import.ts";
import { jobs } from "./workloads/jobs.ts";
import { bursts, likeBurst } from "./workloads/like-burst.ts";
import { lists } from "./workloads/lists.ts";
import { loneLike } from "./workloads/lone-like.ts";
import { longTail, longTailLikes } from "./workloads/long-tail.ts";
import { overload } from "./workloads/overload.ts";
import { promotion } from "./workloads/promotion.ts";
import { regions } from "./workloads/regions.ts";
import { scale } from "./workloads/scale.ts";
import { signedLikes, singleLikes } from "./workloads/signed-likes.ts";
import { skewedReads } from "./workloads/skewed-reads.ts";
import { watch } from "./workloads/watch.ts";
import { workerSize } from "./workloads/worker-size.ts";
import { worker } from "./workloads/worker.ts";

/** Every benchmark, by the name that `./x bench` takes. */
export const BENCHMARKS = new Map<string, Benchmark>([
  ["B1", hotRead],
  ["B2", likeBurst],
  ["B3", committedLikes],
  ["B4", signedLikes],
  ["B5", worker],
  ["B6", skewedReads],
  ["B7", promotion],
  ["B8", feed],
  ["B9", longTail],
  ["B10", embedded],
  ["B11", watch],
  ["B12", regions],
  ["feed", commitsWithFeed],
  ["lone", loneLike],
  ["overload", overload],
  ["size", workerSize],
  ["import", importAndExport],
  ["lists", lists],
  ["jobs", jobs],
  ["bytes", bytes],
  ["cost", cost],
  ["scale", scale],
  ["vitess", vitessCost],
]);

/** Seawall's side of the benchmarks that can compare two builds. */
export const COMPARABLE = new Map<string, Workload>([
  ["B1", hotReads],
  ["B2", bursts],
  ["B3", sustainedLikes],
  ["B4", singleLikes],
  ["B8", feedReads],
  ["B9", longTailLikes],
]);
