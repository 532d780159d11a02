import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { describe, test, type TestContext } from "node:test";
import { peakMemoryBytes } from "../../tools/bench/memory.ts";
import {
  eventually,
  eventuallyEqual,
  fresh,
  HOST,
  serversForFile,
  type Site,
  together,
} from "../../tools/stack/index.ts";
import { likeAll, siteForTest, users, whileLocked } from "./rig.ts";

const MEGABYTE = 1024 * 1024;
const HEALTH = "GET /healthz HTTP/1.1\r\nHost: origin\r\n\r\n";

const servers = await serversForFile("single");

/** A connection to the origin's public port that sends and reads only when told to. */
class RawClient {
  readonly socket: Socket;
  received = "";

  constructor(context: TestContext, site: Site, sends = "") {
    this.socket = connect(Number(new URL(site.client.url).port), HOST);
    // A reset is one of the ways in which the origin hangs up.
    this.socket.on("error", () => {}).write(sends);
    context.after(() => this.socket.destroy());
  }

  listen(): this {
    this.socket.on("data", (chunk) => (this.received += chunk));
    return this;
  }

  async until(reply: RegExp): Promise<void> {
    await eventually(() => assert.match(this.received, reply));
  }
}

function postHead(site: Site, path: string, framing: string): string {
  return `POST ${path} HTTP/1.1\r\nHost: origin\r\nAuthorization: Bearer ${site.secrets.service}\r\n${framing}\r\n\r\n`;
}

function slowHead(site: Site, length: number): string {
  return postHead(site, "/v1/batch/read", `Content-Length: ${length}\r\nExpect: 100-continue`);
}

/** Clients for whose bodies the origin is waiting. */
async function startBodies(context: TestContext, site: Site, head: string, count: number): Promise<RawClient[]> {
  const senders: RawClient[] = [];
  while (senders.length < count) {
    const client = new RawClient(context, site, head).listen();
    await client.until(/^HTTP\/1.1 (100|503)/);
    if (client.received.includes(" 100 ")) senders.push(client);
  }
  return senders;
}

function stillOpen(clients: RawClient[]): number {
  return clients.filter((client) => !client.socket.destroyed).length;
}

// Each has an origin of its own, and mostly waits for that origin's time limits.
describe("slow and idle clients", { concurrency: true }, () => {
  const few = { config: { server: { max_connections: 20 } } };

  test("silent connections and trickled headers make way for a real request, and then time out", async (context) => {
    const site = await siteForTest(context, servers, few);
    const clients = await together(100, async (index) => {
      const client = new RawClient(context, site, index % 2 ? "GET /healthz HTTP/1.1\r\nX-Slow: " : "").listen();
      await once(client.socket, "connect");
      return client;
    });
    const trickle = setInterval(() => clients.forEach(({ socket }, index) => index % 2 && socket.write("a")), 200);
    context.after(() => clearInterval(trickle));
    await eventually(() => stillOpen(clients) <= 20);
    assert.match(clients[0].received, /^HTTP\/1.1 503 [^]*retry-after: 1[^]*too many connections/);
    await new RawClient(context, site, HEALTH).listen().until(/^HTTP\/1.1 200/);
    await eventuallyEqual(() => stillOpen(clients), 0);
  });

  test("connections that were served and then fell idle make way", async (context) => {
    const site = await siteForTest(context, servers, few);
    const idle: RawClient[] = [];
    while (idle.length < 25) {
      const client = new RawClient(context, site, HEALTH).listen();
      await client.until(/^HTTP\/1.1 (200|503)/);
      if (client.received.includes(" 200 ")) idle.push(client);
    }
    await eventuallyEqual(() => stillOpen(idle), 20);
  });

  test("when every connection's request is being handled, a new one gets 503", async (context) => {
    const site = await siteForTest(context, servers, { config: { ...few.config, likes: { ack: "database" } } });
    const body = JSON.stringify({ ops: [{ ns: "posts", id: "post", user: "alice", liked: true }] });
    const head = postHead(site, "/v1/batch/likes", `Content-Length: ${body.length}\r\nExpect: 100-continue`);
    const senders = await startBodies(context, site, head, 20);
    await whileLocked(site, "likes", async () => {
      for (const { socket } of senders) socket.write(body);
      await eventuallyEqual(() => site.client.metric("seawall_like_operations_total"), 20);
      await new RawClient(context, site, HEALTH).listen().until(/^HTTP\/1.1 503 [^]*retry-after: 1/);
    });
    for (const sender of senders) await sender.until(/HTTP\/1.1 200/);
  });

  test("bodies that stall or trickle make way for readers, and the rest time out", async (context) => {
    const site = await siteForTest(context, servers, few);
    const senders = await startBodies(context, site, slowHead(site, 1000), 20);
    for (const { socket } of senders) socket.write('{"ids":');
    const trickle = setInterval(() => senders.forEach(({ socket }, index) => index % 2 && socket.write(" ")), 200);
    context.after(() => clearInterval(trickle));
    const readers = Array.from({ length: 10 }, () => new RawClient(context, site, HEALTH).listen());
    for (const reader of readers) await reader.until(/^HTTP/);
    for (const reader of readers) assert.match(reader.received, /^HTTP\/1.1 200/);
    await eventuallyEqual(() => stillOpen(senders), 10);
    for (const sender of senders) await sender.until(sender.socket.destroyed ? /HTTP\/1.1 (503|408)/ : /HTTP\/1.1 408/);
  });

  test("a body that makes progress outlasts any number that stall", async (context) => {
    const site = await siteForTest(context, servers, few);
    const page = JSON.stringify({ ns: "posts", ids: ["post"] });
    const [steady] = await startBodies(context, site, slowHead(site, 100 * 2048 + page.length), 1);
    for (let sent = 0; sent < 100; sent++) {
      steady.socket.write(" ".repeat(2048));
      await startBodies(context, site, slowHead(site, 1000), 1);
    }
    steady.socket.write(page);
    await steady.until(/HTTP\/1.1 200/);
  });

  test("a body that is announced and not sent reserves no memory", async (context) => {
    const site = await siteForTest(context, servers);
    for (const framing of [`Content-Length: ${4 * MEGABYTE}`, "Transfer-Encoding: chunked"]) {
      const head = postHead(site, "/v1/batch/likes", `${framing}\r\nExpect: 100-continue`);
      await together(20, () => new RawClient(context, site, head).listen().until(/^HTTP\/1.1 100/));
    }
    (await site.client.service("/v1/batch/read", { ns: "posts", ids: ["post"] })).ok();
  });
});

test("bodies that stop half way fill a budget and not the memory, and give it up to prompt ones", async (context) => {
  const site = await siteForTest(context, servers);
  const before = peakMemoryBytes(site.origins[0]);
  const [head, most] = [
    postHead(site, "/v1/batch/likes", `Content-Length: ${4 * MEGABYTE}`),
    Buffer.alloc(3 * MEGABYTE, " "),
  ];
  const senders = await together(
    100,
    async () => {
      const client = new RawClient(context, site, head);
      await new Promise((sent) => client.socket.write(most, sent));
      return client;
    },
    4,
  );
  const page = JSON.stringify({ ns: "posts", ids: ["post"] }).padEnd(4 * MEGABYTE);
  // The last senders' bytes may still be arriving. This is well within the 10 s after which a stalled body ends anyway.
  await eventually(async () => (await site.client.service("/v1/batch/read", page)).ok(), 3000);
  assert.ok(peakMemoryBytes(site.origins[0]) - before < 150 * MEGABYTE);
  (await site.client.like("post", "alice")).ok();

  senders[0].listen().socket.write(Buffer.alloc(MEGABYTE, " "));
  await senders[0].until(/^HTTP\/1.1 503 [^]*retry-after: 1[^]*receiving too much/);
  await likeAll(site.client, "post", users(1000));
});

test("clients that do not read their replies fill a budget, and are then cut off", async (context) => {
  const site = await siteForTest(context, servers);
  const ids = users(12, fresh());
  for (const id of ids) await site.client.putItem(id, { text: "a".repeat(MEGABYTE - 100) });
  await site.client.drain();
  const page = JSON.stringify({ ns: "posts", ids, items: true });
  await eventually(async () => (await site.client.service("/v1/batch/read", page)).ok().text.length > 11 * MEGABYTE);
  const before = peakMemoryBytes(site.origins[0]);

  const request = postHead(site, "/v1/batch/read", `Content-Length: ${page.length}`) + page;
  const statuses: string[] = [];
  while (statuses.length < 40) {
    const { socket } = new RawClient(context, site, request);
    await once(socket, "readable");
    statuses.push(socket.read(12).toString());
  }
  assert.deepEqual(new Set(statuses), new Set(["HTTP/1.1 200", "HTTP/1.1 503"]));
  assert.ok(peakMemoryBytes(site.origins[0]) - before < 240 * MEGABYTE);
  (await site.client.like("post", "alice")).ok();
  await eventually(async () => (await site.client.item(ids[0])).ok());
});
