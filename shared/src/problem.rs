//! The one error type that becomes a reply (RFC 9457).

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

#[doc(hidden)]
pub const CONTENT_TYPE: &str = "application/problem+json";

/// An HTTP status and its cause. Inside a batch's results it has exactly this form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Problem {
    pub status: u16,
    pub detail: Cow<'static, str>,
}

impl Problem {
    pub fn new(status: u16, detail: impl Into<Cow<'static, str>>) -> Self {
        Self { status, detail: detail.into() }
    }

    pub fn bad_request(detail: impl Into<Cow<'static, str>>) -> Self {
        Self::new(400, detail)
    }

    pub fn unauthorized(detail: impl Into<Cow<'static, str>>) -> Self {
        Self::new(401, detail)
    }

    pub fn forbidden(detail: impl Into<Cow<'static, str>>) -> Self {
        Self::new(403, detail)
    }

    pub fn not_found(detail: impl Into<Cow<'static, str>>) -> Self {
        Self::new(404, detail)
    }

    pub fn unavailable(detail: impl Into<Cow<'static, str>>) -> Self {
        Self::new(503, detail)
    }

    /// The value of `Retry-After`, for the statuses that carry it.
    #[doc(hidden)]
    pub fn retry_after_seconds(&self) -> Option<u32> {
        match self.status {
            429 => Some(10),
            503 => Some(1),
            _ => None,
        }
    }

    /// The body of a reply that is this problem alone.
    #[doc(hidden)]
    pub fn to_json(&self) -> String {
        serde_json::json!({ "title": self.title(), "status": self.status, "detail": self.detail }).to_string()
    }

    fn title(&self) -> &'static str {
        match self.status {
            400 => "Bad Request",
            401 => "Unauthorized",
            403 => "Forbidden",
            404 => "Not Found",
            405 => "Method Not Allowed",
            408 => "Request Timeout",
            409 => "Conflict",
            410 => "Gone",
            413 => "Content Too Large",
            414 => "URI Too Long",
            429 => "Too Many Requests",
            503 => "Service Unavailable",
            _ => "Internal Server Error",
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.detail)
    }
}

impl std::error::Error for Problem {}
