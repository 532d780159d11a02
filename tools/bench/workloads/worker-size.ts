import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { buildWorker, WORKER_FILES } from "../../stack/build.ts";
import type { Benchmark } from "../method.ts";

export const workerSize: Benchmark = {
  title: "The size of the Worker",
  needs: [],
  async run() {
    const build = await buildWorker();
    const { length } = gzipSync(Buffer.concat(WORKER_FILES.map((file) => readFileSync(join(build, file)))));
    return { rates: [], figures: [{ name: "The Worker, gzipped", value: length / 1024, unit: "KB", atMost: 400 }] };
  },
};
