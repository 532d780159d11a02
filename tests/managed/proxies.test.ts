// The button on a page that a real web server passes on to the origin, each with its default settings.

import assert from "node:assert/strict";
import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import type { Command } from "../../tools/stack/child.ts";
import { call, Client, freePort, HOST, Process, scratchPlace, startSite } from "../../tools/stack/index.ts";
import { fromDebian } from "../../tools/stack/install.ts";
import { browserForFile, pageForTest } from "../browser/rig.ts";

const PAGE = '<script src="/v1/button.js" type="module"></script><seawall-like ns="posts"></seawall-like>';
const browser = await browserForFile();
const { root, env } = await fromDebian("proxies", "apache2-bin", "nginx");

/** Each returns its config and the command that takes the config's path. */
const PROXIES: Record<string, (folder: string, port: number, origin: string) => [string, Command]> = {
  Apache: (folder, port, origin) => [
    `${["mpm_event", "authz_core", "proxy", "proxy_http"].map((name) => `LoadModule ${name}_module ${root}/usr/lib/apache2/modules/mod_${name}.so`).join("\n")}
     ServerRoot ${folder}
     ServerName localhost
     Listen ${HOST}:${port}
     User nobody
     Group nogroup
     PidFile pid
     ErrorLog errors
     DocumentRoot ${folder}
     <Files *.html>
       ForceType text/html
     </Files>
     ProxyPass /v1/ ${origin}/v1/`,
    [join(root, "usr/sbin/apache2"), "-DFOREGROUND", "-f"],
  ],
  nginx: (folder, port, origin) => [
    `daemon off; pid pid; events {}
     http {
       access_log off; default_type text/html;
       ${["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((name) => `${name}_temp_path ${name};`).join(" ")}
       server { listen ${HOST}:${port}; root ${folder}; location /v1/ { proxy_pass ${origin}; } }
     }`,
    [join(root, "usr/sbin/nginx"), "-p", folder, "-e", "stderr", "-c"],
  ],
};

for (const [name, configure] of Object.entries(PROXIES)) {
  test(`behind ${name}, the button likes its default subject`, async (context) => {
    const [site, { folder }, port] = [await startSite({}), scratchPlace(), await freePort()];
    const [[config, command], url] = [configure(folder, port, site.client.url), `http://${HOST}:${port}`];
    chmodSync(folder, 0o755);
    writeFileSync(join(folder, "config"), config);
    writeFileSync(join(folder, "post.html"), PAGE);
    const ready = async () => (await call("GET", `${url}/post.html`)).ok();
    const proxy = await new Process({
      name,
      folder,
      env,
      command: [...command, join(folder, "config")],
      ready,
    }).start();
    context.after(() => Promise.all([proxy.kill(), site.stop()]));

    const page = await pageForTest(context, browser);
    await page.goto(`${url}/post.html`);
    const [reply] = await Promise.all([page.waitForResponse("**/v1/likes/**"), page.getByRole("button").click()]);
    assert.equal(reply.status(), 200);
    assert.equal(await site.client.count("/post.html"), 1);

    const client = new Client(url, site.secrets);
    const id = "/a//../b c+d%2F?é";
    (await client.call("PUT", `/v1/likes/posts?id=${encodeURIComponent(id)}`, { token: client.token("ann") })).ok();
    assert.equal(await site.client.liked(id, "ann"), true);
    assert.equal((await client.like("/post.html", "ann")).status, name === "Apache" ? 404 : 200);
  });
}
