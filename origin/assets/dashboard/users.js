// The view of one user: their likes, and banning or erasing them.

import { call, route } from "./api.js";
import { confirmJob } from "./confirm.js";
import { subjectLink } from "./subjects.js";
import { find, input, likeRow, onClick, onSubmit, setText, showRows } from "./view.js";

/** @typedef {import("./api.js").Subject & import("./view.js").Made} Like */

/** The one that the card shows. @type {{ name: string, isVisitor: boolean, likes: Like[], next: string | null }} */
let shown;

/** @type {(kind: string) => string} */
const pathOf = (kind) => route`admin/${kind}/${shown.name}?visitor=${shown.isVisitor}`;
const who = () => `the ${shown.isVisitor ? "visitor" : "user"} ${shown.name}`;

/** With a cursor, it adds a page. @type {(name: string, isVisitor: boolean, cursor?: string | null) => Promise<string>} */
async function lookUp(name, isVisitor, cursor) {
  const path = route`admin/users/${name}?visitor=${isVisitor}&limit=50` + (cursor ? route`&cursor=${cursor}` : "");
  const { likes, next, banned } = await call("GET", path);
  shown = { name, isVisitor, likes: cursor ? [...shown.likes, ...likes] : likes, next };
  setText("#user h3", name);
  find("#banned").hidden = find("#unban").hidden = !banned;
  find("#ban").hidden = banned;
  find("#more").hidden = !next;
  showRows(
    "#user .rows",
    shown.likes.map((like) => likeRow(subjectLink(like), like)),
  );
  find("#user").hidden = false;
  return "";
}

document.addEventListener("click", ({ target }) => {
  const link = target instanceof Element && target.closest("[data-user]");
  if (!(link instanceof HTMLElement)) return;
  [input("#user-name").value, input("#user-visitor").checked] = [
    link.dataset.user ?? "",
    link.dataset.visitor === "true",
  ];
  location.hash = "#users";
  find("#users-view").hidden = false;
  find("#user-name").focus();
  find("#find-user button").click();
});

onSubmit("#find-user", () => {
  find("#user").hidden = true;
  setText("#user .outcome", "");
  return lookUp(input("#user-name").value, input("#user-visitor").checked);
});
document.addEventListener(
  "job-ended",
  () => find("#user").hidden || lookUp(shown.name, shown.isVisitor).catch(() => {}),
);

onClick("#more", () => lookUp(shown.name, shown.isVisitor, shown.next));
onClick("#ban", () =>
  confirmJob({
    title: `Ban ${who()}`,
    verb: "Ban",
    effect: (likes) => `This removes ${likes} for good, and refuses new ones until the ban is lifted.`,
    method: "PUT",
    path: pathOf("bans"),
  }),
);
onClick("#unban", async () => {
  await call("DELETE", pathOf("bans"));
  await lookUp(shown.name, shown.isVisitor);
  find("#ban").focus();
  return "The ban is lifted.";
});
onClick("#erase", () =>
  confirmJob({
    title: `Erase ${who()}`,
    verb: "Erase",
    effect: (likes) => `This removes ${likes} for good, and their name from every store.`,
    method: "DELETE",
    path: `${pathOf("users")}&erase=true`,
  }),
);
