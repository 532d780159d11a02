// The like button is kept bundled in the repository, so that building the origin needs nothing but Cargo.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { build, type Plugin, transform } from "esbuild";
import { ROOT } from "./paths.ts";

export const BUTTON_FILE = join(ROOT, "shared/assets/button.js");

const styleAsText: Plugin = {
  name: "style as text",
  setup({ onLoad }) {
    onLoad({ filter: /\.css$/ }, async ({ path }) => {
      const { code } = await transform(readFileSync(path), { loader: "css", minify: true });
      return { contents: code.trim(), loader: "text" };
    });
  },
};

export async function bundleButton(): Promise<string> {
  const { outputFiles } = await build({
    entryPoints: [join(ROOT, "shared/button/main.ts")],
    banner: { js: "// Seawall's like button, bundled from shared/button." },
    target: "es2022",
    bundle: true,
    minify: true,
    write: false,
    plugins: [styleAsText],
  });
  return outputFiles[0].text;
}
