// The subject and the token that a button gets from its page. No event tells of a change in either.

import { OPTIONS } from "./script.ts";

export interface PageState {
  subject: string;
  token: string;
}

/** With the part of the query that `link` has too. */
function pathOf(url: string, link?: string): string {
  const { pathname, search } = new URL(url);
  const query = search.split(/[?&]/).filter((pair) => link && new URL(link).searchParams.has(pair.split("=")[0]));
  return (pathname.replace(/\/(index\.html?)?$/, "") || "/") + (query.length ? `?${query.join("&")}` : "");
}

/** The canonical link, and the page that it came with. */
let canonical: { link?: string; page: string } | undefined;

function pageSubject(): string {
  const link = document.querySelector<HTMLLinkElement>("link[rel=canonical][href]")?.href;
  canonical ??= { link, page: performance.getEntriesByType("navigation")[0]?.name ?? location.href };
  if (canonical.link !== link) canonical = { link, page: location.href };
  let path = pathOf(location.href);
  try {
    path = pathOf(location.href, link);
    if (link && path === pathOf(canonical.page, link)) path = pathOf(link) + new URL(link).search;
    if (OPTIONS.routes === "hash") path += location.hash.replace(/(^#!?)?\/?(\?.*)?$/, "");
    return decodeURIComponent(path);
  } catch {
    return path;
  }
}

export function pageState(): PageState {
  const token = document.querySelector("meta[name=seawall-token]")?.getAttribute("content") ?? "";
  return { subject: pageSubject(), token };
}
