// What the script's own tag says.

const script = (document.currentScript ?? document.querySelector('script[src*="/v1/button.js"]')) as HTMLScriptElement;

export const API = new URL(".", script.src).href;
export const OPTIONS = script.dataset;
export const REFRESH_MS = 1000 * Math.max(2, Number(OPTIONS.refresh) || 15);
