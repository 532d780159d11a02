import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { Webhook } from "standardwebhooks";
import { type Change, freePort, HOST } from "../../tools/stack/index.ts";

interface Message {
  headers: Record<string, string>;
  body: string;
  atMs: number;
  isTaken: boolean;
}

export const newSecret = (): string => `whsec_${randomBytes(32).toString("base64")}`;

/** A site's own server, which takes webhooks. */
export class Endpoint {
  readonly secret = newSecret();
  readonly messages: Message[] = [];
  url = "";
  answer: (reply: ServerResponse) => unknown = (reply) => reply.end();

  static async start(context: TestContext): Promise<Endpoint> {
    const [endpoint, port] = [new Endpoint(), await freePort()];
    const server = createServer(async (request, reply) => {
      const [headers, body] = [request.headers as Record<string, string>, await text(request)];
      endpoint.answer(reply);
      const isTaken = reply.writableEnded && reply.statusCode < 300;
      endpoint.messages.push({ headers, body, atMs: performance.now(), isTaken });
    });
    await once(server.listen(port, HOST), "listening");
    context.after(() => server.close().closeAllConnections());
    return Object.assign(endpoint, { url: `http://${HOST}:${port}` });
  }

  /** Those of the messages that it took, each of which must be signed with the secret. */
  changes(secret = this.secret): Change[] {
    return this.messages
      .filter(({ isTaken }) => isTaken)
      .flatMap(
        ({ headers, body }) =>
          (new Webhook(secret).verify(body, headers) as { data: { changes: Change[] } }).data.changes,
      );
  }
}
