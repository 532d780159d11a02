// Giving a visitor's likes to the user that they have signed in as.

import { callAs } from "./api.ts";
import { expectChanges } from "./refresh.ts";
import { OPTIONS } from "./script.ts";
import { keep, load } from "./storage.ts";
import { subjects } from "./subject.ts";

/** A failure is left to the next page, or to the next token. */
const tried = new Set<string>();

export async function adopt(): Promise<void> {
  const all = [...subjects.values()];
  const user = all.find((subject) => subject.token && subject.buttons.size);
  // The visitor's last clicks must arrive first, and a button that is still the visitor's keeps them.
  const isVisitorBusy = all.some((subject) => !subject.token && (subject.wanted || subject.buttons.size));
  if (!user || isVisitorBusy || OPTIONS.adopt === "off") return;
  const visitor = load("visitor");
  if (!visitor || tried.size === tried.add(user.token + visitor).size) return;
  try {
    while ((await callAs(user, "POST", "me/adopt", { visitor_token: visitor })).more);
    if (load("visitor") === visitor) keep("visitor", null);
    expectChanges();
    for (const subject of subjects.values()) subject.readAt = 0;
  } catch {
    // The likes stay the visitor's.
  }
}
