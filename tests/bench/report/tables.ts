import { type Figure, MEGABYTE, type Result } from "../method.ts";
import { formatNumber, formatTarget, headroom, withUnit } from "./figure.ts";

/** A Markdown table, padded to read well in a terminal too. The first two columns are words; the rest align right. */
function table(header: string[], rows: string[][]): string {
  const widths = header.map((title, column) => Math.max(3, title.length, ...rows.map((row) => row[column].length)));
  const line = (cells: string[]): string =>
    `| ${cells.map((cell, column) => (column < 2 ? cell.padEnd(widths[column]) : cell.padStart(widths[column]))).join(" | ")} |`;
  const rule = widths.map((width, column) => (column < 2 ? "-" : ":").padStart(width, "-"));
  return [header, rule, ...rows].map(line).join("\n");
}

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
    ...(rates.length > 0 ? [table(["", "Side", "Rate", "p50", "p99", "Memory"], rates)] : []),
    table(["", "Figure", "Measured", "Target", ""], figures),
  ].join("\n\n");
}
