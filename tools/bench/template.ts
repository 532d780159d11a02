import { readFileSync } from "node:fs";

export type TemplateValues = Record<string, string | number>;

/** The text of a file, with each `{{name}}` filled in. */
export function readTemplate(path: string, values: TemplateValues = {}): string {
  return readFileSync(path, "utf8").replaceAll(/\{\{(\w+)\}\}/g, (_, name: string) => `${values[name]}`);
}
