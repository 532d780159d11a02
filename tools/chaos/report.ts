import { markdownTable } from "../stack/table.ts";
import { seconds, type Violation } from "./checks/violation.ts";
import { FAULTS } from "./faults/index.ts";
import { answerable, type Episode, type History, isServed, isStale, overlaps, type Request } from "./history.ts";
import type { Outcome } from "./run.ts";
import type { Plan } from "./schedule.ts";

const EXAMPLES_PER_RULE = 4;
const FIGURES = ["Likes served", "Reads served", "Reads stale", "Recovery"];

interface Measured {
  /** Those that were under way between the fault and the recovery. */
  requests: Request[];
  recoveryMs: number;
}

function measure(history: History, { start, end, recovered }: Episode): Measured {
  const requests = answerable(history).filter((request) => overlaps(request, start, recovered));
  return { requests, recoveryMs: recovered - end };
}

/** Rounded down, so that 100% means every one. */
function share(requests: Request[], counts: (request: Request) => boolean): string {
  return `${(Math.floor((1000 * requests.filter(counts).length) / requests.length) / 10).toFixed(1)}%`;
}

/** The shares over all of the episodes, and the longest recovery. */
function figures(episodes: Measured[]): string[] {
  const requests = episodes.flatMap((episode) => episode.requests);
  const clicks = requests.filter(({ kind }) => kind === "click");
  const reads = requests.filter(({ kind }) => kind !== "click" && kind !== "write");
  const recoveryMs = Math.max(...episodes.map((episode) => episode.recoveryMs));
  const recovery = recoveryMs === Infinity ? "never" : `${(recoveryMs / 1000).toFixed(1)} s`;
  return [share(clicks, isServed), share(reads, isServed), share(reads, isStale), recovery];
}

export function describePlan({
  seed,
  ack,
  sweeps,
  reactions,
  kafka,
  watch,
  heavy,
  faults,
  inARow,
  without,
}: Plan): string {
  const traits = [
    `ack = ${ack}`,
    sweeps && "sweeping",
    reactions && "reactions",
    kafka && "Kafka",
    watch && "watched",
    heavy && "heavy",
    inARow && "two in a row",
  ];
  const named = [...traits, without && `without ${without}`].filter(Boolean);
  return `Seed ${seed} (${named.join(", ")}): ${faults.join(", ")}`;
}

function describeViolations(violations: Violation[]): string[] {
  return [...Map.groupBy(violations, ({ rule }) => rule)].flatMap(([rule, broken]) => [
    `VIOLATION of "${rule}", ${broken.length} in all:`,
    ...broken.slice(0, EXAMPLES_PER_RULE).map(({ detail }) => `  ${detail}`),
  ]);
}

export function describeOutcome({ history, violations }: Outcome): string {
  const rows = history.episodes.map((episode) => [
    episode.fault,
    `${seconds(episode.start)} to ${seconds(episode.end)}`,
    ...figures([measure(history, episode)]),
  ]);
  const verdict = violations.length > 0 ? describeViolations(violations) : ["No violation."];
  const heavy = history.heavyLikesPerSecond ? `, with ${history.heavyLikesPerSecond} likes a second in batches` : "";
  const table = markdownTable(["Fault", "When", ...FIGURES], rows);
  return [table, `${history.requests.length} requests${heavy}.`, ...verdict].join("\n");
}

/** One row for each fault and mode. */
export function summarize(outcomes: Outcome[]): string {
  const episodes = outcomes.flatMap(({ plan, history }) =>
    // The figures of two faults in a row belong to neither.
    history.episodes
      .slice(plan.inARow ? 2 : 0)
      .map((episode) => ({ fault: episode.fault, ack: plan.ack, ...measure(history, episode) })),
  );
  const rows = Object.keys(FAULTS).flatMap((fault) =>
    ["replica", "database"].flatMap((ack) => {
      const matching = episodes.filter((episode) => episode.fault === fault && episode.ack === ack);
      return matching.length > 0 ? [[fault, ack, `${matching.length}`, ...figures(matching)]] : [];
    }),
  );
  return markdownTable(["Fault", "ack", "Runs", ...FIGURES], rows);
}
