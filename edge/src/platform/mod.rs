//! The Workers runtime: time, waiting, and calls.

mod call;
pub mod js;
mod signal;

use std::pin::pin;

use futures_util::future::{Either, select};
use js_sys::{Object, Promise, Reflect};
use wasm_bindgen::JsValue;

pub use self::call::{Call, Fetched};
pub use self::signal::Signal;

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

pub fn property(object: &JsValue, name: &str) -> JsValue {
    Reflect::get(object, &name.into()).unwrap_or_default()
}

pub fn object<'a>(properties: impl IntoIterator<Item = (&'a str, JsValue)>) -> JsValue {
    let object = Object::new();
    for (name, value) in properties {
        // Setting a property of a plain object cannot fail.
        let _ = Reflect::set(&object, &name.into(), &value);
    }
    object.into()
}
