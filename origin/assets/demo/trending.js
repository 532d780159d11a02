// Lists the posts that were liked most in the last hour.

const PAUSE_MS = 2_000;

/** @type {(list: HTMLElement, titles: Map<string, string>) => Promise<never>} */
export async function keepTrending(list, titles) {
  for (;;) {
    try {
      const reply = await fetch("/v1/top/posts?window=1h&limit=100", { cache: "no-store" });
      /** @type {{ id: string, count: number }[]} */
      const top = (await reply.json()).top.filter((/** @type {{ id: string }} */ { id }) => titles.has(id));
      // The rows are there from the start, so that nothing moves.
      for (const [place, row] of [...list.children].entries()) {
        row.children[0].textContent =
          titles.get(top[place]?.id) ?? (place ? "" : "Nothing has been liked in the last hour.");
        row.children[1].textContent = top[place]?.count.toLocaleString() ?? "";
      }
    } catch {
      // The last list stays through an outage.
    }
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  }
}
