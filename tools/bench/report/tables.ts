import { markdownTable } from "../../stack/table.ts";
import { type Figure, MEGABYTE, type Result } from "../method.ts";
import { formatNumber, formatTarget, headroom, withUnit } from "./figure.ts";

function verdict(figure: Figure): string {
  const room = headroom(figure);
  if (room === undefined) return "";
  return room >= 1 ? "met" : "missed";
}

/** The measured rates, and then each figure beside its target. */
export function formatTables(results: ReadonlyMap<string, Result>): string {
  const rates = [...results].flatMap(([id, result]) =>
    result.rates.map(({ name, rate, unit, p50Ms, p99Ms, memoryBytes }) => [
      id,
      name,
      `${formatNumber(rate)} ${unit}/s`,
      withUnit(p50Ms, "ms"),
      withUnit(p99Ms, "ms"),
      withUnit(memoryBytes / MEGABYTE, "MB"),
    ]),
  );
  const figures = [...results].flatMap(([id, result]) =>
    result.figures.map((figure) => [
      id,
      figure.name,
      withUnit(figure.value, figure.unit),
      formatTarget(figure),
      verdict(figure),
    ]),
  );
  return [
    ...(rates.length > 0 ? [markdownTable(["", "Side", "Rate", "p50", "p99", "Memory"], rates)] : []),
    markdownTable(["", "Figure", "Measured", "Target", ""], figures),
  ].join("\n\n");
}
