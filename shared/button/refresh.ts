// Reading counts and own likes, for all of a page's buttons together.

import { call, callAs } from "./api.ts";
import { REFRESH_MS } from "./script.ts";
import { load } from "./storage.ts";
import { follow, pace, type Subject, subjects } from "./subject.ts";
import { NOTHING, type Said } from "./tally.ts";

const MOST_IDS = 100;
const MOST_PATH_BYTES = 8000;
const LEAST_PAUSE_MS = 2000;

/** Undefined unless the reply of `/v1/me/liked` tells. */
function saidIn(own: any, id: string): Said | undefined {
  const [liked, mine] = [own.liked?.[id], own.mine?.[id]];
  return liked === undefined ? undefined : [mine?.reaction ?? "", mine?.amount ?? +liked];
}

/** For subjects of one namespace and one token. */
async function read(batch: Subject[]): Promise<unknown> {
  const path = `${batch[0].ns}?${new URLSearchParams(batch.map(({ id }) => ["id", id]))}`;
  const split = () => Promise.all([read(batch.splice(batch.length / 2)), read(batch)]);
  if (batch.length > MOST_IDS || (batch.length > 1 && path.length > MOST_PATH_BYTES)) return split();
  const sentAt = Date.now();
  const token = batch[0].token || load("visitor");
  // No cache can answer this read.
  const asksOwn = token && batch.some((subject) => sentAt - subject.saidReadAt > REFRESH_MS / 2);
  const [totals, own] = await Promise.all([
    call("GET", `counts/${path}`).catch((error) => error),
    asksOwn && callAs(batch[0], "GET", `me/liked/${path}`).catch((error) => error),
  ]);
  // One bad id must not blank the others.
  if (totals.status === 400 && batch.length > 1) return split();
  for (const subject of batch) {
    if (totals.status !== 400) subject.readAt &&= sentAt;
    if (subject.wanted || subject.changedAt >= sentAt) continue;
    // A count may be 2 s old, or as old as it says, and lack the viewer's click.
    const isSettled = sentAt - 1000 * Math.max(3, totals.age + 1 || 0) > subject.changedAt;
    const [count, reactions, score] = [totals.counts, totals.reactions, totals.scores].map(
      (byId) => byId?.[subject.id],
    );
    const tally = typeof count === "number" ? { count, reactions, score } : subject.tally;
    if (JSON.stringify(tally) !== JSON.stringify(subject.tally ?? tally)) pace.movedAt = Date.now();
    if (isSettled) subject.tally = tally;
    const said = token ? saidIn(own, subject.id) : NOTHING;
    if (said && (isSettled || !subject.said)) subject.said = said;
    if (asksOwn && isSettled) subject.saidReadAt = sentAt;
    subject.draw();
  }
}

/** Reads the new subjects, and the visible ones that are due. */
export function refresh(): void {
  if (document.readyState === "loading") return;
  follow();
  const pause = Math.min(REFRESH_MS, Math.max(LEAST_PAUSE_MS, (Date.now() - pace.movedAt) / 3));
  const visible = [...subjects.values()].filter((subject) => [...subject.buttons].some((button) => button.visible));
  const isDue = !document.hidden && visible.some((subject) => Date.now() - subject.readAt > pause);
  const batches: Record<string, Subject[]> = {};
  for (const subject of subjects.values()) {
    if (!subject.buttons.size && !subject.wanted) subjects.delete(subject.key);
    else if (!subject.readAt || (isDue && visible.includes(subject) && Date.now() - subject.readAt > pause / 2)) {
      subject.readAt = Infinity;
      (batches[`${subject.ns} ${subject.token}`] ??= []).push(subject);
    }
  }
  for (const batch of Object.values(batches)) void read(batch);
}

/** For when the viewer's likes may have changed elsewhere. */
export function expectChanges(): void {
  pace.movedAt = Date.now();
  for (const subject of subjects.values()) subject.saidReadAt = 0;
}
