// The view of subjects: the top lists, one subject, and rolling back.

import { call, route } from "./api.js";
import { confirmJob } from "./confirm.js";
import {
  counted,
  element,
  find,
  findAll,
  input,
  likeRow,
  onClick,
  onSubmit,
  setText,
  showRows,
  whole,
} from "./view.js";

/** @import { Overview, Subject } from "./api.js" */

const TOP_SHOWN = 20;
const LIKERS_SHOWN = 10;

/** @type {Overview["namespaces"]} */
let namespaces = [];
/** The one that the card shows. @type {Subject & { isPinned: boolean }} */
let shown;

/** @type {(overview: Overview) => void} */
export function offerNamespaces(overview) {
  if (JSON.stringify(namespaces) === JSON.stringify(overview.namespaces)) return;
  namespaces = overview.namespaces;
  const plainFirst = namespaces.toSorted((a, b) => Number(a.has_reactions) - Number(b.has_reactions));
  for (const select of findAll("select.namespaces"))
    select.replaceChildren(...plainFirst.map(({ ns }) => new Option(ns)));
}

/** A button that looks the subject up. @type {(subject: Subject) => HTMLElement} */
export function subjectLink({ ns, id }) {
  const link = element("button", "link", element("span", "muted", `${ns} / `), element("bdi", "", id));
  Object.assign(link.dataset, { ns, id });
  return link;
}

document.addEventListener("click", ({ target }) => {
  const link = target instanceof Element && target.closest("[data-id]");
  if (!(link instanceof HTMLElement)) return;
  [input("#subject-ns").value, input("#subject-id").value] = [link.dataset.ns ?? "", link.dataset.id ?? ""];
  location.hash = "#subjects";
  find("#subjects-view").hidden = false;
  find("#subject-id").focus();
  find("#find-subject button").click();
});

const topPath = () => {
  const [ns, window, by] = ["ns", "window", "by"].map((name) => input(`#top-${name}`).value);
  return route`dashboard/api/top/${ns}?by=${by}` + (window && `&window=${window}`);
};

export async function showTop() {
  const [ns, path] = [input("#top-ns").value, topPath()];
  if (!ns || find("#subjects-view").hidden) return;
  /** @type {{ top?: { id: string, count: number, score?: number }[], is_stale?: boolean, message?: string }} */
  const { top = [], is_stale: isStale, message } = await call("GET", path).catch((failure) => failure);
  if (path !== topPath()) return;
  const rows = top
    .slice(0, TOP_SHOWN)
    .map(({ id, count, score }) => [subjectLink({ ns, id }), element("b", "", whole(score ?? count))]);
  showRows("#top .rows", rows);
  setText("#top .empty", message ? `Unknown: ${message}.` : "Nothing has been liked in this time.");
  setText("#top .outcome", isStale ? "This list is stale." : "");
}
find("#top").addEventListener("change", showTop);

/** @type {(subject: Subject) => Promise<string>} */
async function lookUp({ ns, id: asked }) {
  const {
    id,
    aliases,
    tally,
    is_stale: isStale,
    is_pinned: isPinned,
  } = await call("GET", route`dashboard/api/subjects/${ns}?id=${asked}`);
  const { likers = [] } = await call("GET", route`admin/likers/${ns}/${id}?limit=${LIKERS_SHOWN}`).catch(() => ({}));
  shown = { ns, id, isPinned };
  setText("#subject h3", `${ns} / ${id}`);
  setText("#subject .headline b", whole(tally.count));
  setText("#subject .headline span", `${tally.count === 1 ? "like" : "likes"}${isStale ? ", stale" : ""}`);
  setText("#pin", isPinned ? "Unpin" : "Pin");
  const facts = [
    ...Object.entries({ ...tally.reactions }).map(([name, amount]) => [name, whole(amount)]),
    ...("score" in tally ? [["Score", whole(tally.score)]] : []),
    ...aliases.map((/** @type {string} */ alias) => ["Merged from", alias]),
  ];
  showRows(
    "#subject .facts",
    facts.map(([name, text]) => [element("span", "muted", name), element("bdi", "", text)]),
  );
  showRows(
    "#subject .likers",
    likers.map((/** @type {any} */ liker) => likeRow(userLink(liker), liker)),
  );
  find("#subject").hidden = false;
  return "";
}

/** @type {(liker: { user: string, visitor: boolean }) => HTMLElement} */
function userLink({ user, visitor }) {
  const link = element("button", "link", element("span", "muted", visitor ? "visitor " : ""), element("bdi", "", user));
  Object.assign(link.dataset, { user, visitor });
  return link;
}

onSubmit("#find-subject", () => {
  find("#subject").hidden = true;
  setText("#subject .outcome", "");
  return lookUp({ ns: input("#subject-ns").value, id: input("#subject-id").value });
});
document.addEventListener("job-ended", () => find("#subject").hidden || lookUp(shown).catch(() => {}));

onClick("#pin", async () => {
  const { ns, id, isPinned } = shown;
  await call(isPinned ? "DELETE" : "PUT", route`admin/hot/${ns}/${id}`);
  await lookUp(shown);
  return isPinned ? "It is no longer pinned." : "It is pinned.";
});
onClick("#invalidate", async () => {
  await call("POST", route`admin/invalidate/${shown.ns}/${shown.id}`);
  return "Its cached item is dropped. Every tier follows within 3 s.";
});
onClick("#remove", () =>
  confirmJob({
    title: `Remove ${shown.ns} / ${shown.id}`,
    verb: "Remove",
    effect: (likes) => `This removes ${likes} for good, and any imported total.`,
    method: "DELETE",
    path: route`admin/subjects/${shown.ns}/${shown.id}`,
  }),
);
onSubmit("#merge", () =>
  confirmJob({
    title: `Merge ${shown.ns} / ${shown.id} into ${input("#merge-into").value}`,
    verb: "Merge",
    effect: (likes) => `This moves ${likes} for good, and the old id then stands for the new one.`,
    method: "POST",
    path: route`admin/subjects/${shown.ns}/${shown.id}/merge`,
    body: { into: input("#merge-into").value },
  }),
);
onSubmit("#rollback form", () => {
  const [ns, id] = ["ns", "id"].map((name) => input(`#rollback-${name}`).value);
  const [from, to] = ["from", "to"].map((name) => new Date(input(`#rollback-${name}`).value));
  const visitorsOnly = input("#rollback-visitors").checked;
  const span = counted(Math.round((to.getTime() - from.getTime()) / 60_000), "minute");
  return confirmJob({
    title: `Roll back ${visitorsOnly ? "visitors' likes" : "likes"} ${id ? `of ${ns} / ${id}` : `in all of ${ns}`}`,
    verb: "Roll back",
    effect: (likes) => `This removes ${likes} for good: those of the ${span} from ${from.toLocaleString()} on.`,
    method: "POST",
    path: "admin/rollback",
    body: { ns, id: id || undefined, from, to, visitors_only: visitorsOnly },
  });
});
