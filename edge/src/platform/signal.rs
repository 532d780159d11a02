//! The one way for a request to wait for another request's work.

use std::cell::{OnceCell, RefCell};

use js_sys::{Function, Promise};
use wasm_bindgen::JsValue;

use super::js;
use super::time::now_ms;

/// A value that is set once and that any request may wait for.
///
/// A Rust waker would resume the waiter inside the setter's request, where the waiter's I/O is forbidden. Here each
/// waiter makes a promise of its own, and the runtime resumes a promise in the request that made it.
pub struct Signal<T> {
    value: OnceCell<T>,
    resolvers: RefCell<Vec<Function>>,
}

impl<T> Default for Signal<T> {
    fn default() -> Self {
        Self { value: OnceCell::new(), resolvers: RefCell::default() }
    }
}

impl<T> Signal<T> {
    pub fn set(&self, value: T) {
        self.value.get_or_init(|| value);
        for resolve in self.resolvers.take() {
            // A promise's resolver does not throw.
            let _ = resolve.call0(&JsValue::UNDEFINED);
        }
    }

    /// `None` if the value is still unset at `until_ms`.
    pub async fn wait(&self, until_ms: u64) -> Option<&T> {
        if self.value.get().is_none() {
            let mut timer = JsValue::UNDEFINED;
            let woken = Promise::new(&mut |resolve, _| {
                // The timer also tells the runtime that this request, with no I/O of its own, has not hung.
                timer = js::set_timeout(&resolve, until_ms.saturating_sub(now_ms()) as f64);
                self.resolvers.borrow_mut().push(resolve);
            });
            let _ = woken.await;
            js::clear_timeout(&timer);
        }
        self.value.get()
    }
}
