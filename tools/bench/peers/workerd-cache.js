// Bare workerd has no Cache API. This one keeps nothing, which costs a lone isolate no hit: the
// region could hold only what that isolate already has in memory.
export default {
  /** @param {Request} request */
  async fetch(request) {
    await request.arrayBuffer();
    if (request.method === "PUT") return new Response(null, { status: 204 });
    return new Response(null, { status: 504, headers: { "CF-Cache-Status": "MISS" } });
  },
};
