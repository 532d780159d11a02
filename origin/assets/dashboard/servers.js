// Every server with its state.

/** @import { Overview } from "./api.js" */
/** @typedef {{ name: string, address: string, state: keyof typeof TONES }} Listed */

/** Worst first. */
export const TONES = { Down: "bad", Unknown: "warn", "No replica": "warn", Up: "good" };

/** Only a Redis primary can tell of these, so they are remembered for when none answers. @type {string[]} */
let standbyAddresses = [];

/** Those that need attention come first. @type {(overview: Overview) => Listed[]} */
export function serversOf({ database, kafka, sources, primaries, standbys }) {
  standbyAddresses = standbys?.map(({ address }) => address) ?? standbyAddresses;
  /** @type {(name: string, address: string, up?: boolean) => Listed} */
  const listed = (name, address, up) => ({ name, address, state: up === undefined ? "Unknown" : up ? "Up" : "Down" });
  const servers = [
    ...[database, kafka ?? [], sources].flat().map(({ name, address, up }) => listed(name, address, up)),
    ...primaries.map(({ address, up, replicas }) => ({
      ...listed("Redis primary", address, up),
      ...(up && replicas === 0 && { state: /** @type {const} */ ("No replica") }),
    })),
    ...standbyAddresses
      .filter((address) => !primaries.some((primary) => primary.address === address))
      .toSorted()
      .map((address) => listed("Redis replica", address, standbys?.find((each) => each.address === address)?.up)),
  ];
  const order = Object.keys(TONES);
  return servers.toSorted((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
}

/** Whether a watched source's items can be served as fresh. @type {(watch: { lag_ms: number | null }) => boolean} */
export const isFollowed = ({ lag_ms: lagMs }) => lagMs !== null && lagMs < 3_000;
