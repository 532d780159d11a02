import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { HOST } from "./ports.ts";

/** What becomes of the reply to a request: it is lost with its connection, or it comes this many ms late. */
export type Mishap = "lost" | number | undefined;

/** How a set of links behaves. Bytes are given as Latin-1 text, one piece at a time as they arrive. */
export class Network {
  /** Changes what a client sends. */
  rewrite?: (request: string) => string;
  mishap?: (request: string) => Mishap;
  #healed?: Promise<void>;
  readonly #delayMs: number;
  readonly #closers = new Set<() => void>();

  /** Every byte takes this long. */
  constructor(delayMs = 0) {
    this.#delayMs = delayMs;
  }

  /** A partition: nothing passes and nothing is refused. What was sent arrives once the returned function is called. */
  cut(): () => void {
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#healed = promise;
    return resolve;
  }

  /** Passes connections to `host` and `port` on to the server at `targetPort`. */
  async link(host: string, port: number, targetPort = port): Promise<void> {
    const server = createServer({ noDelay: true }, (client) => {
      this.#join(client, connect({ host: HOST, port: targetPort, noDelay: true }));
    });
    await once(server.listen({ host, port }).unref(), "listening");
    this.#closers.add(() => server.close());
  }

  close(): void {
    for (const close of this.#closers) close();
  }

  #join(client: Socket, server: Socket): void {
    let mishap: Mishap;
    const onRequest = async (request: string): Promise<string> => {
      mishap ??= this.mishap?.(request);
      return this.rewrite?.(request) ?? request;
    };
    const onReply = async (reply: string): Promise<string | undefined> => {
      if (mishap === "lost") return undefined;
      if (mishap) await sleep(mishap);
      mishap = undefined;
      return reply;
    };
    const close = (): void => [client, server].forEach((socket) => socket.destroy());
    this.#closers.add(close);
    void Promise.all([this.#pump(client, server, onRequest), this.#pump(server, client, onReply)]).then(() =>
      this.#closers.delete(close),
    );
  }

  async #pump(from: Socket, to: Socket, pass: (piece: string) => Promise<string | undefined>): Promise<void> {
    // Servers die here on purpose. However one side ends, the other sees its connection close.
    from.on("error", () => {});
    try {
      for await (const piece of from.setEncoding("latin1")) {
        await this.#healed;
        const passed = await pass(piece);
        if (passed === undefined) break;
        this.#onArrival(() => to.write(passed, "latin1"));
      }
    } catch {}
    await this.#healed;
    this.#onArrival(() => to.destroySoon());
  }

  #onArrival(work: () => unknown): void {
    if (this.#delayMs > 0) setTimeout(work, this.#delayMs);
    else work();
  }
}
