// Gets the token, and then reads the origin once a second.

import { showGap, showSample } from "./panels.js";
import { rateBetween, readSample, Refusal } from "./sample.js";
import { find } from "./view.js";

const TOKEN_KEY = "seawall admin token";
const PAUSE_MS = 1_000;
/** Edges report their hits in lumps, seconds apart, so a rate is taken over several pauses. */
const RATE_SAMPLES = 5;

/** @type {import("./sample.js").Sample[]} */
let samples = [];

/** @type {(tone: string, text: string) => void} */
function showConnection(tone, text) {
  // A screen reader would announce the same text again.
  if (find("#connection").textContent !== text)
    Object.assign(find("#connection"), { className: tone, textContent: text });
  find("main").classList.toggle("outdated", tone === "bad");
}

/** @type {(token: string, refusal?: string) => void} */
function setToken(token, refusal = "") {
  sessionStorage.setItem(TOKEN_KEY, token);
  find("form").hidden = Boolean(token);
  find("main").hidden = find("#sign-out").hidden = !token;
  find("#refusal").textContent = refusal;
  showConnection("", "");
  if (!token) find("#token").focus();
}

/** The fragment never reaches a server, and is taken out of the address bar so that it is not shared by mistake. */
function takeFragment() {
  const given = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  history.replaceState(null, "", location.pathname);
  setToken(given ?? sessionStorage.getItem(TOKEN_KEY) ?? "");
}

function interrupt() {
  if (samples.length > 0) showGap(performance.now());
  samples = [];
}

async function poll() {
  const token = sessionStorage.getItem(TOKEN_KEY);
  if (!token || document.hidden) return interrupt();
  const result = await readSample(token).catch((/** @type {Error} */ error) => error);
  if (token !== sessionStorage.getItem(TOKEN_KEY)) return;
  if (result instanceof Refusal) return setToken("", `Refused: ${result.message}.`);
  if (result instanceof Error) {
    interrupt();
    return showConnection("bad", "No answer");
  }
  samples = [...samples, result].slice(-RATE_SAMPLES);
  showSample(result, rateBetween(samples[0], result));
  showConnection("good", "Live");
}

find("form").addEventListener("submit", (event) => {
  event.preventDefault();
  const input = /** @type {HTMLInputElement} */ (find("#token"));
  setToken(input.value.trim());
  input.value = "";
});
find("#sign-out").addEventListener("click", () => setToken(""));
addEventListener("hashchange", takeFragment);
takeFragment();

for (;;) {
  await poll();
  await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
}
