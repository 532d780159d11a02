// Bare workerd has no rate-limit binding. Like Cloudflare's, this one counts in local memory.

/** @typedef {{ limit: number, period: number }} Rule */

// The `worker` crate knows the binding by this class's name.
class Ratelimit {
  /** @type {Map<string, number>} */
  #counts = new Map();
  #window = 0;
  #rule;

  /** @param {Rule} rule */
  constructor(rule) {
    this.#rule = rule;
  }

  /** @param {{ key: string }} options */
  async limit({ key }) {
    const window = Math.floor(Date.now() / 1000 / this.#rule.period);
    if (window !== this.#window) this.#counts.clear();
    this.#window = window;
    const count = (this.#counts.get(key) ?? 0) + 1;
    this.#counts.set(key, count);
    return { success: count <= this.#rule.limit };
  }
}

/** @param {{ rule: Rule }} bindings */
export default function createBinding({ rule }) {
  return new Ratelimit(rule);
}
