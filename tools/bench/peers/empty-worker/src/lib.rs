//! The least that a Rust Worker can do, as a ceiling for the edge's request rate.

use worker::{Context, Env, Request, Response, Result, event};

#[event(fetch)]
async fn fetch(_request: Request, _env: Env, _context: Context) -> Result<Response> {
    Response::ok(r#"{"count":28}"#)
}
