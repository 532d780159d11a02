//! Seawall's Cloudflare Worker. `docs/edge.md` describes what it does.
//!
//! One rule shapes the code: a request may do I/O only in its own context. So requests share plain data and nothing
//! else, and they wait for each other through a [`platform::Signal`], never through a Rust channel or lock.
//!
//! A module imports only those on lower lines, and is handed the parts that it uses.
//!
//! ```text
//! layers:
//! routes                     the public API
//! isolate                    makes each part from the settings, once for all requests
//! auth cache                 who is asking; the reads that are the same for everyone
//! origins                    calls to the origins, with failover
//! batcher http rate_limit    gathering requests; requests and replies; Cloudflare's limiters
//! platform settings          the Workers runtime; variables and secrets
//! acknowledged semaphore     the clicks that counts must include; bounds on work in progress
//! geography                  which region is nearest
//! ```

mod acknowledged;
mod auth;
mod batcher;
mod cache;
mod geography;
mod http;
mod isolate;
mod origins;
mod platform;
mod rate_limit;
mod routes;
mod semaphore;
mod settings;

use futures_util::FutureExt;
use js_sys::futures::future_to_promise;
use wasm_bindgen::prelude::*;

use crate::http::{Reply, Request};
use crate::isolate::{Invocation, isolate_for};
use crate::platform::js;

/// The Worker's entry point. It returns a `Response`, or a promise of one.
#[wasm_bindgen]
pub fn fetch(request: js::Request, environment: JsValue, context: js::Context) -> JsValue {
    let request = Request::new(request);
    let invocation = match isolate_for(&environment, &request) {
        Ok(isolate) => Invocation { isolate, request, environment, context: context.clone() },
        Err(problem) => return Reply::problem(&problem).into_response(),
    };
    let mut response = Box::pin(async move { routes::answer(&invocation).await.into_response() });
    // A cache hit or a refusal never waits, and so is spared a task and a promise.
    (&mut response).now_or_never().unwrap_or_else(|| {
        let response = future_to_promise(response.map(Ok));
        // Otherwise a client that hangs up would leave its task suspended for ever, with all that it holds.
        context.wait_until(&response);
        response.into()
    })
}
