import type { Command } from "../../stack/child.ts";
import { call, freePort, HOST, Process } from "../../stack/index.ts";
import type { Target } from "../load/wrk.ts";
import type { Rig } from "../rig.ts";

/** Starts the HTTP server that `command` gives for a free port. Any reply shows that it is ready. */
export async function startHttpPeer(rig: Rig, name: string, command: (port: number) => Command): Promise<Target> {
  const port = await freePort();
  const url = `http://${HOST}:${port}`;
  const server = new Process({ name, folder: rig.place.folder, command: command(port), ready: () => call("GET", url) });
  return Object.assign(await rig.own(server.start()), { url });
}
