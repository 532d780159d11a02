/** A Markdown table, padded to read well in a terminal too. The first two columns are words; the rest align right. */
export function markdownTable(header: string[], rows: string[][]): string {
  const widths = header.map((title, column) => Math.max(3, title.length, ...rows.map((row) => row[column].length)));
  const line = (cells: string[]): string =>
    `| ${cells.map((cell, column) => (column < 2 ? cell.padEnd(widths[column]) : cell.padStart(widths[column]))).join(" | ")} |`;
  const rule = widths.map((width, column) => (column < 2 ? "-" : ":").padStart(width, "-"));
  return [header, rule, ...rows].map(line).join("\n");
}
