//! The clock and timers.

use std::pin::pin;

use futures_util::future::{Either, select};
use js_sys::Promise;
use wasm_bindgen::JsValue;

use super::js;

/// Unix milliseconds. In production it moves only after I/O.
pub fn now_ms() -> u64 {
    js_sys::Date::now() as u64
}

pub async fn sleep(duration_ms: u64) {
    let _ = Promise::new(&mut |resolve, _| drop(js::set_timeout(&resolve, duration_ms as f64))).await;
}

/// `None` if `work`, which must be this request's own, takes too long.
pub async fn within<T>(timeout_ms: u64, work: impl Future<Output = T>) -> Option<T> {
    let mut alarm = None;
    let rung = Promise::new(&mut |resolve, _| alarm = Some((js::set_timeout(&resolve, timeout_ms as f64), resolve)));
    let Either::Left((value, _)) = select(pin!(work), rung.into_future()).await else { return None };
    if let Some((timer, resolve)) = alarm {
        js::clear_timeout(&timer);
        // Rust frees the callbacks of a promise only when it settles.
        let _ = resolve.call0(&JsValue::UNDEFINED);
    }
    Some(value)
}
