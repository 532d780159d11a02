// Checks the token, switches between the views, and keeps them up to date.

import { call, currentToken, Failure, keepToken, repeat } from "./api.js";
import { showJobs } from "./jobs.js";
import { showGap, showHotKeys, showOverview, showStatus } from "./panels.js";
import { offerNamespaces, showTop } from "./subjects.js";
import { showVerdict } from "./verdict.js";
import { find, findAll, input, onSubmit } from "./view.js";
import "./users.js";

/** @import { Overview, Status } from "./api.js" */

const REFUSAL_KEY = "seawall refusal";
/** With the pause, an origin that freezes is noticed within 3 s. */
const OVERVIEW_PATIENCE_MS = 1_500;
const PAUSE_MS = 1_000;
const LIST_PAUSE_MS = 2_000;

/** Undefined until the token has been accepted. @type {Overview | undefined} */
let overview;
/** Undefined while it is unknown. @type {Status | undefined} */
let status;

/** Loads the page anew, so that nothing which one token has read is left for the next. */
function startOver(token = "", refusal = "") {
  keepToken(token);
  sessionStorage.setItem(REFUSAL_KEY, refusal);
  location.reload();
}

/** The fragment never reaches a server, and is taken out of the address bar so that it is not shared by mistake. */
function takeGivenToken() {
  const given = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (given !== null) history.replaceState(null, "", location.pathname);
  return given;
}

function showView() {
  const links = findAll("nav a");
  const current = links.find((link) => link.getAttribute("href") === location.hash) ?? links[0];
  for (const link of links) {
    link.ariaCurrent = link === current ? "page" : null;
    find(`${link.getAttribute("href")}-view`).hidden = link !== current;
  }
  void showTop();
}

/** @param {Overview} first */
function open({ token, version }) {
  find("#version").textContent = version;
  find("#token-name").textContent = token.can_write ? token.name : `${token.name}, read-only`;
  document.body.classList.toggle("can-write", token.can_write);
  document.body.classList.toggle("covers-all", token.covers_all);
  find("main").hidden = find("nav").hidden = false;
  void repeat(PAUSE_MS, readStatus);
  void repeat(PAUSE_MS, showJobs);
  void repeat(LIST_PAUSE_MS, showTop);
}

async function readOverview() {
  /** @type {(path: string) => Promise<any>} */
  const read = (path) => call("GET", path, { patienceMs: OVERVIEW_PATIENCE_MS });
  try {
    const [next, hot] = await Promise.all([read("dashboard/api/overview"), read("admin/hot")]);
    const isFirst = !overview;
    offerNamespaces((overview = next));
    if (isFirst) open(next);
    showOverview(next);
    showHotKeys(hot.keys, next);
    showStatus(
      next.database.up ? status : status && { ...status, backlog: null, repairs: null, set_aside: null },
      next,
    );
    showVerdict(next, status);
  } catch (error) {
    // Whatever went wrong, the page must not go on saying that all is well.
    if (!(error instanceof Failure)) reportError(error);
    else if (error.status === 401 || error.status === 403) return startOver("", `Refused: ${error.message}.`);
    showGap();
    showVerdict();
  }
}

/** This waits for the stores, and may be slow. */
async function readStatus() {
  status = await call("GET", "admin/status", { patienceMs: 4 * PAUSE_MS }).catch(() => undefined);
}

onSubmit("#sign-in", () => startOver(input("#token").value.trim()));
find("#sign-out").addEventListener("click", () => startOver());
addEventListener("hashchange", () => {
  const given = takeGivenToken();
  return given === null ? showView() : startOver(given);
});

keepToken(takeGivenToken() ?? currentToken());
showView();
if (currentToken()) {
  find("#sign-out").hidden = find("#verdict").hidden = false;
  void repeat(PAUSE_MS, readOverview);
} else {
  find("#sign-in").hidden = false;
  find("#refusal").textContent = sessionStorage.getItem(REFUSAL_KEY);
  find("#token").focus();
}
