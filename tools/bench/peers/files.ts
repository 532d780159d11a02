import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { readTemplate, type TemplateValues } from "../template.ts";

/** The text of a file in this folder. */
export function peerFile(name: string, values?: TemplateValues): string {
  return readTemplate(join(import.meta.dirname, name), values);
}

/** Copies a file from this folder to `folder`, filled with `values`, and returns its new path. */
export function copyPeerFile(name: string, folder: string, values?: TemplateValues): string {
  const path = join(folder, name);
  writeFileSync(path, peerFile(name, values));
  return path;
}
