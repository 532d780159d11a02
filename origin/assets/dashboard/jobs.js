// The jobs that are running, and those that this tab has started.

import { call, route } from "./api.js";
import { counted, element, find, showRows } from "./view.js";

/** @typedef {{ id: string, title: string, done: number, state?: string, total?: number }} Job */

const MOST_KEPT = 5;

/** @type {Job[]} */
let own = [];
/** @type {Job[]} */
let running = [];

/** `total` is about how many rows it has to do. @type {(id: string, title: string, total: number) => void} */
export function followJob(id, title, total) {
  own = [{ id, title, total, done: 0, state: "running" }, ...own.slice(0, MOST_KEPT - 1)];
  draw(true);
  find("#jobs").scrollIntoView({ block: "nearest" });
}

export async function showJobs() {
  try {
    for (const job of own.filter(({ state }) => state === "running")) {
      Object.assign(job, await call("GET", route`admin/jobs/${job.id}`));
      if (job.state !== "running") document.dispatchEvent(new Event("job-ended"));
    }
    running = (await call("GET", "dashboard/api/jobs")).jobs;
    draw(true);
  } catch {
    draw(false);
  }
}

/** @param {boolean} isKnown */
function draw(isKnown) {
  const others = running.filter(({ id }) => !own.some((job) => job.id === id));
  const rows = [...own, ...others].map(({ title, done, total, state = "running" }) => {
    const bar = element("progress", "detail");
    bar.ariaLabel = title;
    if (total !== undefined) bar.setAttribute("value", `${state === "done" ? 1 : Math.min(done / (total || 1), 0.99)}`);
    const word = state === "running" && !isKnown ? "unknown" : state === "running" && done === 0 ? "starting" : state;
    return [element("bdi", "", title), element("span", "", `${counted(done, "row")}, ${word}`), bar];
  });
  find("#jobs").hidden = rows.length === 0;
  showRows("#jobs .rows", rows);
}
