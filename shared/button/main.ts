// The like button's script. `./x build button` bundles it into `shared/assets/button.js`, which both tiers serve.

import { adopt } from "./adoption.ts";
import { LikeButton } from "./element.ts";
import { expectChanges, refresh } from "./refresh.ts";
import { load } from "./storage.ts";
import { subjectOf } from "./subject.ts";

const LOOK_EVERY_MS = 250;

if (!customElements.get("seawall-like")) {
  setInterval(() => {
    refresh();
    void adopt();
  }, LOOK_EVERY_MS);
  // The viewer may have clicked in another tab, or on a page that they have gone back from.
  document.addEventListener("visibilitychange", expectChanges);
  // This sends a visitor's unanswered clicks.
  for (const { ns, id } of Object.values(load("clicks") ?? {})) subjectOf(ns, id, "");
  customElements.define("seawall-like", LikeButton);
}
