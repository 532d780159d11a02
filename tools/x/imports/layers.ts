// Reads the order of a crate's top-level modules from the `layers:` block in the doc comment of its lib.rs.

import { Failure } from "../../stack/failure.ts";

export interface Layer {
  /** The line of the block: 0 is the top. */
  depth: number;
  /** Marked `!`: it holds the stores' implementations. */
  sealed: boolean;
  /** Marked `*`: it may import a sealed module. */
  opensSealed: boolean;
}

const BLOCK = /^\/\/! ```text\n\/\/! layers:\n((?:\/\/!.*\n)*?)\/\/! ```$/m;

/** Each module's layer, according to `source`, the text of `file`. */
export function readLayers(file: string, source: string): Map<string, Layer> {
  const block = BLOCK.exec(source)?.[1];
  if (block === undefined) throw new Failure(`${file}: its doc comment has no "layers:" block`);
  const layers = new Map<string, Layer>();
  for (const [depth, line] of block.split("\n").entries()) {
    const [words] = line.slice("//! ".length).split("  ");
    for (const word of words.split(" ").filter(Boolean)) {
      const [, name, marks] = /^(\w+)([!*]*)$/.exec(word) ?? [];
      if (!name) throw new Failure(`${file}: "${word}" in the layers is not the name of a module`);
      if (layers.has(name)) throw new Failure(`${file}: the layers list ${name} twice`);
      layers.set(name, { depth, sealed: marks.includes("!"), opensSealed: marks.includes("*") });
    }
  }
  return layers;
}
