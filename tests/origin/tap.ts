import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream/promises";
import type { TestContext } from "node:test";
import {
  eventually,
  freePort,
  fresh,
  HOST,
  type Servers,
  type Site,
  type SiteOptions,
} from "../../tools/stack/index.ts";
import { siteForTest } from "./rig.ts";

/** Stands between origins and MySQL, and holds chosen statements back. */
export class Tap {
  #pattern?: RegExp;
  #held: (() => void)[] = [];

  /** From now on, statements that match wait for `release`. */
  hold(pattern: RegExp): void {
    this.#pattern = pattern;
  }

  async untilHolding(): Promise<void> {
    await eventually(() => this.#held.length > 0);
  }

  release(): void {
    this.#pattern = undefined;
    for (const resume of this.#held.splice(0)) resume();
  }

  async *pass(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
    for await (const chunk of chunks) {
      if (this.#pattern?.test(chunk.toString("latin1"))) await new Promise<void>((resume) => this.#held.push(resume));
      yield chunk;
    }
  }
}

/** How every write of likes to MySQL begins. */
export const WRITING_LIKES = /INSERT INTO lane_counts/;

/** A site whose origins reach MySQL through a tap. */
export async function tappedSite(
  context: TestContext,
  servers: Servers,
  options: SiteOptions = {},
): Promise<{ site: Site; tap: Tap }> {
  const [tap, name, port] = [new Tap(), fresh(), await freePort()];
  const server = createServer({ noDelay: true }, (origin) => {
    const mysql = connect({ host: HOST, port: servers.mysql.port, noDelay: true });
    pipeline(origin, (chunks) => tap.pass(chunks), mysql, origin).catch(() => mysql.destroy());
  });
  await once(server.listen(port, HOST), "listening");
  context.after(() => {
    tap.release();
    server.close();
  });
  const config = { ...options.config, mysql: { url: `mysql://root@${HOST}:${port}/${name}` } };
  return { site: await siteForTest(context, servers, { ...options, name, config }), tap };
}
