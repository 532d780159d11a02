//! Seawall's Cloudflare Worker. `docs/edge.md` describes what it does.
//!
//! One rule shapes the code: a request may do I/O only in its own context. So requests share plain data and nothing
//! else, and they wait for each other through a [`platform::Signal`], never through a Rust channel or lock.

mod auth;
mod batcher;
mod cache;
mod gate;
mod http;
mod isolate;
mod origins;
mod platform;
mod routes;
mod settings;

use futures_util::FutureExt;
use js_sys::futures::future_to_promise;
use wasm_bindgen::prelude::*;

use crate::http::{Reply, Request};
use crate::isolate::Scope;
use crate::platform::js;

/// The Worker's entry point. It returns a `Response`, or a promise of one.
#[wasm_bindgen]
pub fn fetch(request: js::Request, environment: JsValue, context: js::Context) -> JsValue {
    let scope = match Scope::new(environment, context.clone()) {
        Ok(scope) => scope,
        Err(problem) => return Reply::problem(&problem).into_response(),
    };
    let mut response = Box::pin(async move { routes::answer(&scope, &Request::new(request)).await.into_response() });
    // A cache hit or a refusal never waits, and so is spared a task and a promise.
    (&mut response).now_or_never().unwrap_or_else(|| {
        let response = future_to_promise(response.map(Ok));
        // Otherwise a client that hangs up would leave its task suspended for ever, with all that it holds.
        context.wait_until(&response);
        response.into()
    })
}
