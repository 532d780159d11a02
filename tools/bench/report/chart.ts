import { join } from "node:path";
import type { Result } from "../method.ts";
import { readTemplate } from "../template.ts";
import { formatTarget, headroom, withUnit } from "./figure.ts";

const TOP_PX = 84;
const ROW_PX = 26;
const NAME_LEFT_PX = 80;
const BAR_LEFT_PX = 450;
/** The length of a bar that just meets its target. */
const TARGET_PX = 110;
/** Longer bars are cut, so that one easy target does not flatten the rest. */
const MOST_HEADROOM = 3;
const VALUE_LEFT_PX = BAR_LEFT_PX + TARGET_PX * MOST_HEADROOM + 12;

const escapeXml = (text: string): string => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

/** An SVG with one bar for each figure that has a target. */
export function drawChart(results: ReadonlyMap<string, Result>, caption: string): string {
  const bars = [...results].flatMap(([id, { figures }]) =>
    figures.flatMap((figure) => {
      const room = headroom(figure);
      return room === undefined ? [] : [{ id, figure, room }];
    }),
  );
  const marks = bars.flatMap(({ id, figure, room }, row) => {
    const y = TOP_PX + (row + 0.5) * ROW_PX;
    const width = Math.round(TARGET_PX * Math.min(room, MOST_HEADROOM));
    return [
      `<text class="note" x="16" y="${y}">${id}</text>`,
      `<text x="${NAME_LEFT_PX}" y="${y}">${escapeXml(figure.name)}</text>`,
      `<rect class="${room >= 1 ? "met" : "missed"}" x="${BAR_LEFT_PX}" y="${y - 8}" width="${width}" height="16" rx="2"/>`,
      `<text x="${VALUE_LEFT_PX}" y="${y}">${withUnit(figure.value, figure.unit)}</text>`,
      `<text class="note" x="${VALUE_LEFT_PX + 80}" y="${y}">${formatTarget(figure)}</text>`,
    ];
  });
  const [x, bottom] = [BAR_LEFT_PX + TARGET_PX, TOP_PX + bars.length * ROW_PX];
  marks.push(
    `<line x1="${x}" x2="${x}" y1="${TOP_PX}" y2="${bottom}"/>`,
    `<text class="note" x="${x}" y="${TOP_PX - 10}" text-anchor="middle">target</text>`,
  );
  const values = { height: bottom + 16, caption: escapeXml(caption), marks: marks.join("\n  ") };
  return readTemplate(join(import.meta.dirname, "chart.svg"), values);
}
