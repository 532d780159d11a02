# One Worker on bare workerd, with no development proxy in front of it.
using Workerd = import "/workerd/workerd.capnp";

const config :Workerd.Config = (
  sockets = [(name = "http", address = "127.0.0.1:{{port}}", http = (), service = "worker")],
  services = [
    (name = "worker", worker = (
      modules = [
        (name = "index.js", esModule = embed "index.js"),
        (name = "index_bg.wasm", wasm = embed "index_bg.wasm"),
      ],
      compatibilityDate = "{{date}}",
      compatibilityFlags = {{flags}},
      bindings = [{{bindings}}],
      cacheApiOutbound = "cache",
    )),
    (name = "cache", worker = (
      modules = [(name = "cache.js", esModule = embed "workerd-cache.js")],
      compatibilityDate = "{{date}}",
    )),
    (name = "internet", network = (allow = ["127.0.0.1/32"])),
  ],
  extensions = [
    (modules = [(name = "bench:rate-limit", internal = true, esModule = embed "workerd-rate-limit.js")]),
  ],
);
