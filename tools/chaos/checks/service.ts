// P5 and P7: requests end in time, likes go on, and the system comes back by itself.

import { answerable, type History, isServed } from "../history.ts";
import { seconds, type Violation, violatedBy } from "./violation.ts";

/** The documented waits, 2.5 s and 5.25 s, with room for a busy machine. Each fault lasts longer. */
const ORIGIN_LIMIT_MS = 4000;
const EDGE_LIMIT_MS = 6750;
/** By then every breaker has opened, and the edge has given up on an origin. */
const NOTICED_MS = 3000;
const LEAST_ACCEPTED = 0.75;

export function* checkReplies(history: History): Iterable<Violation> {
  for (const request of answerable(history)) {
    const { kind, id, door, start, end, status } = request;
    if (end - start > (door === "edge" ? EDGE_LIMIT_MS : ORIGIN_LIMIT_MS)) {
      yield violatedBy(request, "no hang", `took ${seconds(end - start)} over a ${kind} of ${id}`);
    }
    if (!isServed(request) && ![0, 429, 503].includes(status)) {
      yield violatedBy(request, "stays up", `answered a ${kind} of ${id} with ${status}`);
    }
  }
}

export function* checkEpisodes(history: History): Iterable<Violation> {
  const clicks = answerable(history).filter((request) => request.kind === "click");
  for (const { fault, start, end, recovered, refusals } of history.episodes) {
    const made = clicks.filter((click) => click.start >= start + NOTICED_MS && click.start <= end);
    const accepted = made.filter(isServed).length;
    if (!refusals && accepted < made.length * LEAST_ACCEPTED) {
      yield { rule: "stays up", detail: `only ${accepted} of ${made.length} likes were accepted late in ${fault}` };
    }
    if (recovered === Infinity) yield { rule: "recovers", detail: `service was never normal again after ${fault}` };
  }
}
