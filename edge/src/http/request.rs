//! A client's request. Each part is copied out of JavaScript only when it is asked for.

use crate::platform::js;

pub struct Request {
    pub method: String,
    url: String,
    headers: js::Headers,
}

impl Request {
    pub fn new(request: js::Request) -> Self {
        Self { method: request.method(), url: request.url(), headers: request.headers() }
    }

    /// The name that the Worker was called by, without a port.
    pub fn host(&self) -> &str {
        let authority = self.url.split('/').nth(2).unwrap_or_default();
        authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(authority, |(host, _)| host)
    }

    /// The path and the query, still encoded.
    pub fn target(&self) -> &str {
        let rest = self.url.split_once("://").map_or("", |(_, rest)| rest);
        rest.find('/').map_or("/", |start| &rest[start..])
    }

    pub fn path_and_query(&self) -> (&str, &str) {
        let target = self.target();
        target.split_once('?').unwrap_or((target, ""))
    }

    pub fn header(&self, name: &str) -> Option<String> {
        self.headers.get(name)
    }
}
