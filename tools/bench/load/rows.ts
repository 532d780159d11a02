import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { run } from "../../stack/index.ts";
import type { Rig } from "../rig.ts";
import { drain } from "./likes.ts";

/** Stores likes with `seawall import`. */
export async function importRows(
  rig: Rig,
  header: string,
  count: number,
  row: (index: number) => string,
): Promise<void> {
  const file = join(rig.place.folder, "likes.csv");
  writeFileSync(file, [header, ...Array.from({ length: count }, (_, index) => row(index)), ""].join("\n"));
  await run([...rig.origin.seawall, "import", file]);
  await drain(rig.site);
}
