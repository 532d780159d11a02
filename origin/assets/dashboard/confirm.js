// Asking before anything is removed.

import { call } from "./api.js";
import { followJob } from "./jobs.js";
import { counted, find, setText } from "./view.js";

/**
 * @typedef {object} Request
 * @property {string} title What it does, and to what.
 * @property {string} verb For the button.
 * @property {(likes: string) => string} effect Given the likes that it touches, in words.
 * @property {string} method
 * @property {string} path
 * @property {object} [body]
 */

const dialog = /** @type {HTMLDialogElement} */ (find("dialog"));
find("#cancel").addEventListener("click", () => dialog.close());
find("#proceed").addEventListener("click", () => dialog.close("yes"));

/** Makes a dry run, shows what it found, and starts the job if the operator agrees. @type {(request: Request) => Promise<string>} */
export async function confirmJob({ title, verb, effect, method, path, body }) {
  const { likes } = await call(method, `${path}${path.includes("?") ? "&" : "?"}dry_run=true`, { body });
  if (dialog.open) return "Answer the other question first.";
  setText("dialog h2", `${title}?`);
  setText("dialog p", effect(counted(likes, "like")));
  setText("#proceed", verb);
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  if (dialog.returnValue !== "yes") return "";
  followJob((await call(method, path, { body })).job, title, likes);
  return "The job has started.";
}
