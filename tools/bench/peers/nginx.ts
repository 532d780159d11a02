import { userInfo } from "node:os";
import type { Target } from "../load/wrk.ts";
import { findProgram } from "../programs.ts";
import type { Rig } from "../rig.ts";
import { startHttpPeer } from "./http-peer.ts";
import { copyPeerFile } from "./files.ts";

/** nginx, caching the rig's origin. */
export function startNginx(rig: Rig): Promise<Target> {
  const { folder } = rig.place;
  return startHttpPeer(rig, "nginx", (port) => {
    const config = copyPeerFile("nginx.conf", folder, { port, origin: rig.origin.url, user: userInfo().username });
    return [findProgram("nginx"), "-p", folder, "-e", "stderr", "-c", config];
  });
}
