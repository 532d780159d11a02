// The examples, run as a site would build them.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { build, type Plugin } from "esbuild";
import { compileScript, parse } from "vue/compiler-sfc";
import { eventuallyEqual, fresh, ROOT } from "../../../tools/stack/index.ts";
import { untilFaces } from "../blog.ts";
import { pageForTest } from "../rig.ts";
import { browser, edge, origin, postLikedBy, show } from "./rig.ts";

const EXAMPLES = join(ROOT, "examples/button");

const vueFiles: Plugin = {
  name: "vue",
  setup({ onLoad }) {
    onLoad({ filter: /\.vue$/ }, ({ path }) => {
      const compilerOptions = { isCustomElement: (tag: string) => tag === "seawall-like" };
      const { descriptor } = parse(readFileSync(path, "utf8"), { templateParseOptions: compilerOptions });
      const options = { id: "example", inlineTemplate: true, templateOptions: { compilerOptions } };
      return { contents: compileScript(descriptor, options).content, loader: "ts" };
    });
  },
};

/** Each defines `draw(props)`. */
const APPS = {
  React: `import { createElement } from "react"; import { createRoot } from "react-dom/client"; import Like from "./Like.tsx";
    const root = createRoot(document.querySelector("main")); window.draw = (props) => root.render(createElement(Like, props));`,
  Vue: `import { h, render } from "vue"; import Like from "./Like.vue";
    window.draw = (props) => render(h(Like, props), document.querySelector("main"));`,
};

for (const [name, contents] of Object.entries(APPS)) {
  test(`in ${name}, the button follows its props and its events are heard`, async (context) => {
    const page = await pageForTest(context, browser, { bypassCSP: true });
    const stdin = { contents, resolveDir: EXAMPLES };
    const { outputFiles } = await build({ stdin, bundle: true, write: false, jsx: "automatic", plugins: [vueFiles] });
    const [first, second] = [fresh(), await postLikedBy("a", "b")];
    await show(page, "<main></main>");
    await page.evaluate(outputFiles[0].text);
    const draw = (props: object) => page.evaluate(`draw(${JSON.stringify(props)})`);
    await draw({ post: first, token: edge.token("me") });
    await page.getByRole("button").click();
    await page.getByText("Thank you!").waitFor();
    await draw({ post: second, token: edge.token("a") });
    await untilFaces(page, "♥2");
    await draw({ post: first });
    await untilFaces(page, "1");
  });
}

test("the plain page likes, votes and claps", async (context) => {
  const page = await pageForTest(context, browser);
  const [id, html] = [fresh(), readFileSync(join(EXAMPLES, "plain.html"), "utf8")];
  const body = html.replace(/<script.*/, "").replaceAll(/ns="(comments|stories)"/g, 'ns="votes"');
  await show(page, body.replaceAll('subject="7"', `subject="${id}"`), { path: `/${id}` });
  for (const name of ["Like", "Downvote", "Clap"]) await page.getByRole("button", { name }).click();
  const counts = async () => [
    await origin.count(`/${id}`),
    (await origin.tally(id, "votes")).score,
    (await origin.tally(`/${id}`, "votes")).reactions?.clap,
  ];
  await eventuallyEqual(counts, [1, -2, 1]);
});
