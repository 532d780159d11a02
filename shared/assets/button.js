// <seawall-like>: Seawall's like button.
"use strict";

if (!customElements.get("seawall-like")) {
  const script = /** @type {HTMLScriptElement} */ (
    document.currentScript ?? document.querySelector('script[src*="/v1/button.js"]')
  );
  const API = new URL(".", script.src).href;
  const REFRESH_MS = 1000 * Math.max(2, Number(script.dataset.refresh) || 15);
  const HEART = "M12 20.5C6 16.5 3 13 3 9a4.8 4.8 0 0 1 9-2.3A4.8 4.8 0 0 1 21 9c0 4-3 7.5-9 11.5z";
  const STYLE = `
    :host { display: inline-block; --on: var(--seawall-color, #e5385d) }
    :host([hidden]), [hidden] { display: none !important }
    button { display: flex; align-items: center; gap: .4em; padding: .4em .8em; font: inherit; line-height: 1.25;
      font-variant-numeric: tabular-nums; color: inherit; background: none; cursor: pointer;
      border: 1px solid #8886; border-radius: 2em; touch-action: manipulation }
    [aria-pressed=true] { border-color: var(--on); background: color-mix(in srgb, var(--on) 10%, transparent) }
    svg { width: 1.25em; height: 1.25em; fill: none; stroke: currentColor; stroke-width: 1.8; stroke-linejoin: round }
    [aria-pressed=true] svg { fill: var(--on); stroke: var(--on) }
    button #count { min-width: calc(3ch + .05px) }
    [role] { position: absolute; z-index: 9 }
    @supports (anchor-name: --button) {
      button { anchor-name: --button }
      [role] { position: fixed; position-anchor: --button; position-area: bottom; position-try: flip-block }
    }
    [role]:not(:empty) { margin: .4em; padding: .4em .8em; color: #fff; background: #b22; border-radius: .4em }
    @media (hover: hover) { button:hover { border-color: var(--on) } }
    @media (prefers-reduced-motion: no-preference) {
      svg { transition: scale .2s }
      :active svg { scale: .75 }
    }`;

  /** For when storage is blocked. @type {Record<string, any>} */
  const memory = {};
  /** Reads a value, after setting it if one is given. @type {(key: string, value?: unknown) => any} */
  const stored = (key, value) => {
    if (value) memory[key] = value;
    try {
      if (value) localStorage.setItem(`seawall ${key} ${API}`, JSON.stringify(value));
      return JSON.parse(localStorage.getItem(`seawall ${key} ${API}`) ?? "");
    } catch {
      return memory[key];
    }
  };

  /** @type {(method: string, path: string, token?: string) => Promise<any>} */
  const call = async (method, path, token) => {
    const reply = await fetch(API + path, {
      method,
      headers: token ? { authorization: `Bearer ${token}` } : {},
      // "no-store" would also skip the cache of preflights.
      cache: token ? "default" : "no-store",
      keepalive: method !== "GET",
      signal: AbortSignal.timeout?.(15_000),
    });
    const body = await reply.json();
    if (!reply.ok) throw { status: reply.status, message: body.detail };
    return { ...body, age: Number(reply.headers.get("age")) };
  };

  /** @type {() => Promise<string>} */
  const renewVisitor = async () => {
    const old = stored("visitor");
    const { token } = await call("POST", "visitors", old);
    // Another tab may have been first.
    return stored("visitor", stored("visitor") === old && token);
  };

  /** @type {() => Promise<string>} */
  const renewUser = async () =>
    Promise.race([Reflect.get(window, "seawallToken")?.(), new Promise((resolve) => setTimeout(resolve, 15_000))]);

  /** By the page's token, which is "" for a visitor. @type {Record<string, string>} */
  const freshTokens = {};
  /** Shared, so that two clicks make one visitor. @type {Record<string, Promise<string>>} */
  const renewals = {};
  /** @type {(token: string) => Promise<string>} */
  const renew = (token) =>
    (renewals[token] ??= (token ? renewUser() : renewVisitor())
      .then((fresh) => (freshTokens[token] = fresh))
      .finally(() => delete renewals[token]));

  /** @type {(subject: Subject, method: string, path: string) => Promise<any>} */
  const callAs = async ({ token, buttons }, method, path) => {
    try {
      return await call(method, path, token ? freshTokens[token] || token : (stored("visitor") ?? (await renew(""))));
    } catch (/** @type {any} */ error) {
      // The page may have another user by now.
      follow();
      const fresh = error.status === 401 && (buttons.size || !token) && (await renew(token).catch(() => {}));
      if (!fresh) throw error;
      return call(method, path, fresh);
    }
  };

  /** With the part of the query that `link` has too. @type {(url: string, link?: string) => string} */
  const pathOf = (url, link) => {
    const { pathname, search } = new URL(url);
    const query = search.split(/[?&]/).filter((pair) => link && new URL(link).searchParams.has(pair.split("=")[0]));
    return (pathname.replace(/\/(index\.html?)?$/, "") || "/") + (query.length ? `?${query.join("&")}` : "");
  };

  /** The canonical link, and the page that it came with. @type {{ link?: string, page: string } | undefined} */
  let canonical;
  /** @type {() => string} */
  const pageSubject = () => {
    const link = /** @type {HTMLLinkElement | null} */ (document.querySelector("link[rel=canonical][href]"))?.href;
    canonical ??= { link, page: performance.getEntriesByType("navigation")[0]?.name ?? location.href };
    if (canonical.link !== link) canonical = { link, page: location.href };
    let path = pathOf(location.href);
    try {
      path = pathOf(location.href, link);
      if (link && path === pathOf(canonical.page, link)) path = pathOf(link) + new URL(link).search;
      if (script.dataset.routes === "hash") path += location.hash.replace(/(^#!?)?\/?(\?.*)?$/, "");
      return decodeURIComponent(path);
    } catch {
      return path;
    }
  };

  const pageState = () => ({
    subject: pageSubject(),
    token: document.querySelector("meta[name=seawall-token]")?.getAttribute("content") ?? "",
  });

  /** @type {Map<string, Subject>} */
  const subjects = new Map();
  /** @type {Set<LikeButton>} */
  const connected = new Set();
  let movedAt = Date.now();

  /** What the buttons of one subject and one token show. */
  class Subject {
    /** @type {Set<LikeButton>} */ buttons = new Set();
    /** As the server last said. @type {boolean | undefined} */ liked;
    /** Set while calls are under way. @type {boolean | undefined} */ wanted;
    /** Agrees with `liked`. @type {number | undefined} */ count;
    /** Infinity while a read is under way, or for a bad id. */ readAt = 0;
    likedReadAt = 0;
    changedAt = 0;

    /** @param {string} ns @param {string} id @param {string} token */
    constructor(ns, id, token) {
      this.ns = ns;
      this.id = id;
      this.token = token;
      this.key = `${ns}/${id}/${token.slice(-12)}`;
      subjects.set(this.key, this);
      // After a reload, the caches may still lack the viewer's click.
      const own = stored("clicks")?.[this.key];
      if (Date.now() - own?.at < 60_000) [this.changedAt, this.count] = [own.at, own.count];
      if (own?.wanted !== undefined) this.save(own.wanted);
    }

    get shown() {
      const liked = this.wanted ?? this.liked ?? false;
      const pending = +liked - +(this.liked ?? liked);
      return { liked, count: this.count === undefined ? null : Math.max(this.count + pending, +liked) };
    }

    draw() {
      for (const button of this.buttons) button.draw(this.shown);
    }

    /** Stores the click, with `wanted` until the server has answered. @param {boolean} [wanted] */
    store(wanted) {
      const { ns, id, count } = this;
      const at = (this.changedAt = movedAt = Date.now());
      const clicks = Object.entries(stored("clicks") ?? {}).filter(
        ([, own]) => own.wanted !== undefined || at - own.at < 60_000,
      );
      stored("clicks", { ...Object.fromEntries(clicks.slice(-100)), [this.key]: { ns, id, at, count, wanted } });
    }

    /** @param {boolean} wanted @param {LikeButton} [button] */
    async save(wanted, button) {
      const busy = this.wanted !== undefined;
      this.store((this.wanted = wanted));
      this.draw();
      if (busy) return;
      let sent, failure;
      // One call at a time, so that they stay in order.
      while (this.wanted !== sent) {
        sent = this.wanted;
        try {
          const path = `likes/${this.ns}?id=${encodeURIComponent(this.id)}`;
          const { count } = await callAs(this, sent ? "PUT" : "DELETE", path);
          this.count = count ?? (this.count === undefined ? undefined : this.count + +sent - +(this.liked ?? sent));
          this.liked = sent;
          failure = undefined;
        } catch (/** @type {any} */ error) {
          failure = { status: error.status ?? 0, message: error.message };
          // The server may have it all the same.
          this.likedReadAt = 0;
        }
      }
      this.wanted = undefined;
      this.store(failure?.status === 0 ? sent : undefined);
      follow();
      this.draw();
      button?.report(this, failure);
      if (!this.token && !failure && !freshTokens[""]) renew("").catch(() => {});
    }
  }

  /** @type {(ns: string, id: string, token: string) => Subject} */
  const subjectOf = (ns, id, token) => subjects.get(`${ns}/${id}/${token.slice(-12)}`) ?? new Subject(ns, id, token);

  /** Reads subjects of one namespace and one token. @type {(batch: Subject[]) => Promise<unknown>} */
  const read = async (batch) => {
    const path = `${batch[0].ns}?${new URLSearchParams(batch.map(({ id }) => ["id", id]))}`;
    const split = () => Promise.all([read(batch.splice(batch.length / 2)), read(batch)]);
    if (batch.length > 100 || (batch.length > 1 && path.length > 8000)) return split();
    const sentAt = Date.now();
    const token = batch[0].token || stored("visitor");
    // No cache can answer this read.
    const ask = token && batch.some((subject) => sentAt - subject.likedReadAt > REFRESH_MS / 2);
    const [totals, own] = await Promise.all([
      call("GET", `counts/${path}`).catch((error) => error),
      ask && callAs(batch[0], "GET", `me/liked/${path}`).catch((error) => error),
    ]);
    // One bad id must not blank the others.
    if (totals.status === 400 && batch.length > 1) return split();
    for (const subject of batch) {
      if (totals.status !== 400) subject.readAt &&= sentAt;
      if (subject.wanted !== undefined || subject.changedAt >= sentAt) continue;
      // A count may be 2 s old, or as old as it says, and lack the viewer's click.
      const settled = sentAt - 1000 * Math.max(3, totals.age + 1 || 0) > subject.changedAt;
      const count = totals.counts?.[subject.id] ?? subject.count;
      if (count !== (subject.count ?? count)) movedAt = Date.now();
      if (settled) subject.count = count;
      const liked = token ? own.liked?.[subject.id] : false;
      if (liked !== undefined && (settled || subject.liked === undefined)) subject.liked = liked;
      if (ask && settled) subject.likedReadAt = sentAt;
      subject.draw();
    }
  };

  /** No event tells of a new address, link or token. */
  const follow = () => {
    const page = pageState();
    for (const button of connected) button.follow(page);
  };

  /** Reads the new subjects, and the visible ones that are due. */
  const refresh = () => {
    if (document.readyState === "loading") return;
    follow();
    const pause = Math.min(REFRESH_MS, Math.max(2000, (Date.now() - movedAt) / 3));
    const visible = [...subjects.values()].filter((subject) => [...subject.buttons].some((button) => button.visible));
    const due = !document.hidden && visible.some((subject) => Date.now() - subject.readAt > pause);
    /** @type {Record<string, Subject[]>} */
    const batches = {};
    for (const subject of subjects.values()) {
      if (!subject.buttons.size && subject.wanted === undefined) subjects.delete(subject.key);
      else if (!subject.readAt || (due && visible.includes(subject) && Date.now() - subject.readAt > pause / 2)) {
        subject.readAt = Infinity;
        (batches[`${subject.ns} ${subject.token}`] ??= []).push(subject);
      }
    }
    Object.values(batches).forEach(read);
  };

  const observer = new IntersectionObserver((changes) => {
    for (const { target, isIntersecting } of changes) /** @type {LikeButton} */ (target).visible = isIntersecting;
    refresh();
  });

  /** @type {(parent: ParentNode, tag: string, attributes: Record<string, string>, space?: string) => Element} */
  const add = (parent, tag, attributes, space = "1999/xhtml") => {
    const element = document.createElementNS(`http://www.w3.org/${space}`, tag);
    for (const name in attributes) element.setAttribute(name, attributes[name]);
    return parent.appendChild(element);
  };

  class LikeButton extends HTMLElement {
    static observedAttributes = ["ns", "subject", "token", "label", "count", "readonly"];
    visible = false;
    /** @type {Subject | undefined} */ #subject;
    #root = this.attachShadow({ mode: "open", delegatesFocus: true });
    #button = add(this.#root, "button", { part: "button", type: "button", "aria-describedby": "count" });
    #icon = add(this.#button, "slot", { name: "icon" });
    #count = add(this.#button, "span", { part: "count", id: "count" });
    #status = add(this.#root, "div", { part: "error", role: "status" });
    #timer = 0;

    constructor() {
      super();
      try {
        const sheet = new CSSStyleSheet();
        sheet.replaceSync(STYLE);
        this.#root.adoptedStyleSheets = [sheet];
      } catch {
        add(this.#root, "style", {}).textContent = STYLE;
      }
      const svg = add(this.#icon, "svg", { part: "icon", viewBox: "0 0 24 24", width: "1em" }, "2000/svg");
      add(svg, "path", { d: HEART }, "2000/svg");
      // It may be inside a link.
      this.addEventListener("click", (event) => event.defaultPrevented && event.stopPropagation());
      this.#button.addEventListener("click", (event) => {
        event.preventDefault();
        this.#status.textContent = "";
        follow();
        this.#subject?.save(!this.#subject.shown.liked, this);
      });
    }

    connectedCallback() {
      connected.add(this);
      observer.observe(this);
      this.attributeChangedCallback();
    }

    disconnectedCallback() {
      connected.delete(this);
      observer.unobserve(this);
      this.#subject?.buttons.delete(this);
      this.#subject = undefined;
    }

    attributeChangedCallback() {
      if (!connected.has(this)) return;
      const readonly = this.#button.toggleAttribute("hidden", this.hasAttribute("readonly"));
      (readonly ? this.#root : this.#button).append(this.#count);
      this.#button.setAttribute("aria-label", this.getAttribute("label") ?? "Like");
      this.follow(pageState());
      this.#subject?.draw();
    }

    /** @param {{ subject: string, token: string }} page */
    follow(page) {
      const old = this.#subject;
      const subject = subjectOf(
        this.getAttribute("ns") ?? "",
        this.getAttribute("subject") ?? page.subject,
        this.getAttribute("token") ?? page.token,
      );
      if (subject === old) return;
      if (subject.ns === old?.ns && subject.id === old.id) subject.count ??= old.count;
      old?.buttons.delete(this);
      this.#subject = subject;
      this.#status.textContent = "";
      subject.buttons.add(this);
      subject.draw();
    }

    /** @param {Subject["shown"]} shown */
    draw({ liked, count }) {
      const form = this.getAttribute("count");
      const text = count?.toLocaleString([], { notation: form === "short" ? "compact" : "standard" }) ?? "";
      this.#button.setAttribute("aria-pressed", `${liked}`);
      this.#count.textContent = this.#count.toggleAttribute("hidden", form === "hidden") ? "" : text;
      this.toggleAttribute("liked", liked);
    }

    /** @param {Subject} subject @param {{ status: number, message: string }} [failure] */
    report({ ns, id, token, shown }, failure) {
      if (this.#subject && token !== this.#subject.token) {
        // Only the server knows if it is the same user.
        this.#subject.readAt = this.#subject.likedReadAt = 0;
        return;
      }
      if (failure) {
        const expired = failure.status === 401;
        this.#status.textContent =
          (expired ? this.getAttribute("expired-label") : null) ??
          this.getAttribute("error-label") ??
          (expired ? "Please sign in again." : "That was not saved.");
        clearTimeout(this.#timer);
        this.#timer = setTimeout(() => (this.#status.textContent = ""), 8000);
      }
      const options = { bubbles: true, composed: true, detail: { ns, subject: id, ...shown, ...failure } };
      this.dispatchEvent(new CustomEvent(failure ? "seawall-error" : "seawall-change", options));
    }
  }

  setInterval(refresh, 250);
  document.addEventListener("visibilitychange", () => {
    // The viewer may have clicked in another tab.
    movedAt = Date.now();
    for (const subject of subjects.values()) subject.likedReadAt = 0;
  });
  // Sends a visitor's unanswered clicks.
  for (const { ns, id } of Object.values(stored("clicks") ?? {})) subjectOf(ns, id, "");
  customElements.define("seawall-like", LikeButton);
}
