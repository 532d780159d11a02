import type { Figure } from "../method.ts";

/** Three significant digits, with whole numbers in full. */
export function formatNumber(value: number): string {
  return value.toLocaleString("en", value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

export function withUnit(value: number, unit: string): string {
  if (Number.isNaN(value)) return "";
  return formatNumber(value) + (/^\w/.test(unit) ? ` ${unit}` : unit);
}

export function formatTarget({ atLeast, atMost, unit }: Figure): string {
  if (atLeast !== undefined) return `≥ ${withUnit(atLeast, unit)}`;
  return atMost === undefined ? "" : `≤ ${withUnit(atMost, unit)}`;
}

/** How many times better than its target a figure is, so that 1 or more meets it. Undefined with no target. */
export function headroom({ value, atLeast, atMost }: Figure): number | undefined {
  if (atLeast !== undefined) return value / atLeast;
  if (atMost === undefined) return undefined;
  return value === atMost ? 1 : atMost / value;
}
