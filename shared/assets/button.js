// <seawall-like ns="posts" subject="a">: Seawall's like button.
"use strict";

if (!customElements.get("seawall-like")) {
  const script = /** @type {HTMLScriptElement} */ (
    document.currentScript ?? document.querySelector('script[src*="/v1/button.js"]')
  );
  const API = new URL(".", script.src).href;
  const REFRESH_MS = 1000 * Math.max(2, Number(script.dataset.refresh) || 15);
  const HEART = "M12 20.5C6 16.5 3 13 3 9a4.8 4.8 0 0 1 9-2.3A4.8 4.8 0 0 1 21 9c0 4-3 7.5-9 11.5z";
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(`
    :host { display: inline-block; --on: var(--seawall-color, #e5385d) }
    :host([hidden]) { display: none }
    button { display: flex; align-items: center; gap: .4em; padding: .4em .8em; font: inherit; line-height: 1.25;
      font-variant-numeric: tabular-nums; color: inherit; background: none; cursor: pointer;
      border: 1px solid #8886; border-radius: 2em; touch-action: manipulation }
    button:hover, [aria-pressed=true] { border-color: var(--on) }
    [aria-pressed=true] { background: color-mix(in srgb, var(--on) 10%, transparent) }
    svg { width: 1.25em; height: 1.25em; fill: none; stroke: currentColor; stroke-width: 1.8; stroke-linejoin: round }
    [aria-pressed=true] svg { fill: var(--on); stroke: var(--on) }
    #count:empty { display: none }
    [role] { position: absolute; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%) }
    @media (prefers-reduced-motion: no-preference) {
      svg { transition: scale .2s }
      :active svg { scale: .75 }
    }`);

  /** Stands in for storage that is blocked or full. @type {Record<string, any>} */
  const memory = {};
  /** Reads a stored value, after setting it if one is given. @type {(key: string, value?: unknown) => any} */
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
      // A reply to a token is never stored anyway, and "no-store" would also skip the cache of preflights.
      cache: token ? "default" : "no-store",
      keepalive: method !== "GET",
      signal: AbortSignal.timeout(15_000),
    });
    const body = await reply.json();
    if (!reply.ok) throw Object.assign(Error(body.detail), { status: reply.status });
    return { ...body, age: Number(reply.headers.get("age")) };
  };

  /** Shared, so that clicks on two buttons make one visitor. @type {Promise<string> | undefined} */
  let renewal;
  /** @type {() => Promise<string>} */
  const renewVisitor = () =>
    (renewal ??= call("POST", "visitors", stored("visitor")).then(
      ({ token }) => {
        // The secret may be replaced while the page is open.
        setTimeout(() => (renewal = undefined), 60_000);
        return stored("visitor", token);
      },
      (error) => {
        renewal = undefined;
        throw error;
      },
    ));

  /** @type {(path: string, liked: boolean, token: string) => Promise<{ count: number | null }>} */
  const send = async (path, liked, token) => {
    const method = liked ? "PUT" : "DELETE";
    if (token) return call(method, path, token);
    try {
      const reply = await call(method, path, stored("visitor") ?? (await renewVisitor()));
      renewVisitor().catch(() => {});
      return reply;
    } catch (/** @type {any} */ error) {
      if (error.status !== 401) throw error;
      return call(method, path, await renewVisitor());
    }
  };

  /** @type {() => string} */
  const pageSubject = () => {
    const link = /** @type {HTMLLinkElement | null} */ (document.querySelector("link[rel=canonical][href]"));
    const url = new URL((link ?? location).href);
    const path = (url.pathname.replace(/\/(index\.html?)?$/, "") || "/") + (link ? url.search : "");
    try {
      return decodeURIComponent(path);
    } catch {
      return path;
    }
  };

  /** @type {Map<string, Subject>} */
  const subjects = new Map();

  /** What all the buttons of one subject show. */
  class Subject {
    /** @type {Set<LikeButton>} */ buttons = new Set();
    /** As the server last said. @type {boolean | undefined} */ liked;
    /** Set while calls are under way. @type {boolean | undefined} */ wanted;
    /** Agrees with `liked`. @type {number | undefined} */ count;
    token = "";
    askLiked = true;
    readAt = 0;
    changedAt = 0;

    /** @param {string} ns @param {string} id */
    constructor(ns, id) {
      this.ns = ns;
      this.id = id;
      this.key = `${ns}/${id}`;
      // After a reload, the caches may still lack the viewer's click.
      const own = stored("recent")?.[this.key];
      if (own && Date.now() - own.at < 60_000) [this.changedAt, this.count] = [own.at, own.count];
    }

    /** @returns {{ liked: boolean, count: number | null }} */
    get shown() {
      const liked = this.wanted ?? this.liked ?? false;
      const pending = +liked - +(this.liked ?? liked);
      return { liked, count: this.count === undefined ? null : Math.max(this.count + pending, +liked) };
    }

    draw() {
      for (const button of this.buttons) button.draw(this.shown);
    }

    /** @param {LikeButton} button */
    async toggle(button) {
      const busy = this.wanted !== undefined;
      this.wanted = !this.shown.liked;
      this.draw();
      if (busy) return;
      let sent, failure;
      // One call at a time, so that none overtakes another.
      while (this.wanted !== sent) {
        sent = this.wanted;
        try {
          const path = `likes/${this.ns}/${encodeURIComponent(this.id)}`;
          const { count } = await send(path, sent, this.token);
          this.count = count ?? (this.count === undefined ? undefined : this.count + +sent - +(this.liked ?? sent));
          this.liked = sent;
          failure = undefined;
          const recent = Object.entries(stored("recent") ?? {}).filter(([, own]) => Date.now() - own.at < 60_000);
          stored("recent", { ...Object.fromEntries(recent), [this.key]: { at: Date.now(), count: this.count } });
        } catch (/** @type {any} */ error) {
          failure = { status: error.status ?? 0, message: error.message };
          // It may have been applied all the same.
          this.askLiked = true;
        }
        this.changedAt = Date.now();
        this.draw();
      }
      this.wanted = undefined;
      this.draw();
      button.report({ ns: this.ns, subject: this.id, ...this.shown }, failure);
    }
  }

  /** Reads subjects that have one namespace and one token. @type {(batch: Subject[]) => Promise<unknown>} */
  const read = async (batch) => {
    const path = `${batch[0].ns}?${new URLSearchParams(batch.map(({ id }) => ["id", id]))}`;
    const split = () => Promise.all([read(batch.splice(batch.length / 2)), read(batch)]);
    if (batch.length > 100 || (batch.length > 1 && path.length > 8000)) return split();
    const [sentAt, siteToken] = [Date.now(), batch[0].token];
    const token = siteToken || stored("visitor");
    const ask = token && batch.some((subject) => subject.askLiked);
    const [totals, own] = await Promise.all([
      call("GET", `counts/${path}`).catch((error) => error),
      ask && call("GET", `me/liked/${path}`, token).catch((error) => error),
    ]);
    // One bad id must not blank the others.
    if (totals.status === 400 && batch.length > 1) return split();
    for (const subject of batch) {
      if (totals.status === 400) subject.readAt = Infinity;
      if (subject.wanted !== undefined || subject.changedAt >= sentAt || subject.token !== siteToken) continue;
      // A count may be 2 s old, or as old as it says. Only a later one is sure to hold the viewer's click.
      const settled = sentAt - 1000 * Math.max(3, totals.age + 1 || 0) > subject.changedAt;
      if (settled) subject.count = totals.counts?.[subject.id] ?? subject.count;
      const liked = token ? own.liked?.[subject.id] : false;
      if (liked !== undefined && (settled || subject.liked === undefined)) subject.liked = liked;
      if (liked === subject.liked && liked !== undefined && settled) subject.askLiked = false;
      subject.draw();
    }
  };

  let timer = 0;
  /** Reads the new subjects, and the visible ones last read over `ageMs` ago. @param {number} ageMs */
  const refresh = (ageMs) => {
    /** @type {Record<string, Subject[]>} */
    const batches = {};
    for (const subject of subjects.values()) {
      const visible = !document.hidden && [...subject.buttons].some((button) => button.visible);
      if (!subject.buttons.size && subject.wanted === undefined) subjects.delete(subject.key);
      else if (!subject.readAt || (visible && Date.now() - subject.readAt > ageMs)) {
        subject.readAt = Date.now();
        (batches[`${subject.ns} ${subject.token}`] ??= []).push(subject);
      }
    }
    Object.values(batches).forEach(read);
  };
  const refreshSoon = () => {
    timer ||= setTimeout(() => {
      timer = 0;
      refresh(REFRESH_MS);
    }, 30);
  };

  const observer = new IntersectionObserver((changes) => {
    for (const { target, isIntersecting } of changes) /** @type {LikeButton} */ (target).visible = isIntersecting;
    refreshSoon();
  });

  /** @type {(parent: ParentNode, tag: string, attributes: Record<string, string>, space?: string) => Element} */
  const add = (parent, tag, attributes, space = "1999/xhtml") => {
    const element = document.createElementNS(`http://www.w3.org/${space}`, tag);
    for (const name in attributes) element.setAttribute(name, attributes[name]);
    return parent.appendChild(element);
  };

  class LikeButton extends HTMLElement {
    static observedAttributes = ["ns", "subject", "token", "label"];
    visible = false;
    /** @type {Subject | undefined} */ #subject;
    #root = this.attachShadow({ mode: "open", delegatesFocus: true });
    #button = add(this.#root, "button", { part: "button", type: "button", "aria-describedby": "count" });
    #icon = add(this.#button, "slot", { name: "icon" });
    #count = add(this.#button, "span", { part: "count", id: "count" });
    #status = add(this.#root, "span", { role: "status" });

    constructor() {
      super();
      this.#root.adoptedStyleSheets = [sheet];
      add(add(this.#icon, "svg", { part: "icon", viewBox: "0 0 24 24" }, "2000/svg"), "path", { d: HEART }, "2000/svg");
      this.#button.addEventListener("click", () => {
        this.#status.textContent = "";
        this.#subject?.toggle(this);
      });
    }

    connectedCallback() {
      const ns = this.getAttribute("ns") ?? "";
      const id = this.getAttribute("subject") ?? pageSubject();
      const meta = document.querySelector("meta[name=seawall-token]");
      const token = this.getAttribute("token") ?? meta?.getAttribute("content") ?? "";
      const subject = subjects.get(`${ns}/${id}`) ?? new Subject(ns, id);
      if (subject.token !== token) Object.assign(subject, { token, liked: undefined, askLiked: true, readAt: 0 });
      this.#subject?.buttons.delete(this);
      this.#subject = subject;
      subjects.set(subject.key, subject);
      subject.buttons.add(this);
      subject.draw();
      observer.observe(this);
      refreshSoon();
    }

    disconnectedCallback() {
      this.#subject?.buttons.delete(this);
      this.#subject = undefined;
      observer.unobserve(this);
    }

    attributeChangedCallback() {
      if (this.#subject) this.connectedCallback();
    }

    /** @param {Subject["shown"]} shown */
    draw({ liked, count }) {
      this.#button.ariaLabel = this.getAttribute("label") ?? "Like";
      this.#button.ariaPressed = `${liked}`;
      this.#count.textContent = count?.toLocaleString() ?? "";
      this.toggleAttribute("liked", liked);
    }

    /** @param {object} state @param {object} [failure] */
    report(state, failure) {
      if (failure) this.#status.textContent = this.getAttribute("error-label") ?? "That was not saved.";
      const options = { bubbles: true, composed: true, detail: { ...state, ...failure } };
      this.dispatchEvent(new CustomEvent(failure ? "seawall-error" : "seawall-change", options));
    }
  }

  setInterval(refresh, REFRESH_MS, REFRESH_MS / 2);
  document.addEventListener("visibilitychange", () => {
    // The viewer may have clicked in another tab.
    for (const subject of subjects.values()) subject.askLiked = true;
    refresh(0);
  });
  // Once the page is parsed, all its buttons share one batch.
  const define = () => customElements.get("seawall-like") ?? customElements.define("seawall-like", LikeButton);
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", define);
  else define();
}
