import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { Failure } from "../stack/index.ts";

/** The path of a program that the Debian package of the same name installs. */
export function findProgram(name: string): string {
  // nginx is in /usr/sbin, which only root has on the path.
  const folders = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"];
  const path = folders.map((folder) => join(folder, name)).find((each) => existsSync(each));
  if (!path) throw new Failure(`the benchmarks need ${name}; install it with: sudo apt-get install ${name}`);
  return path;
}
