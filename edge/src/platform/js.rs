//! The runtime's own objects, bound directly. The `worker` crate's wrappers copy every part of a request and build
//! headers one call at a time, which costs more than a cached read does.

use futures_util::FutureExt;
use js_sys::futures::future_to_promise;
use js_sys::{Array, ArrayBuffer, Function, Object, Promise, Reflect};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    pub type Request;
    #[wasm_bindgen(method, getter)]
    pub fn url(this: &Request) -> String;
    #[wasm_bindgen(method, getter)]
    pub fn method(this: &Request) -> String;
    #[wasm_bindgen(method, getter)]
    pub fn headers(this: &Request) -> Headers;
    #[wasm_bindgen(method, getter)]
    pub fn body(this: &Request) -> Option<Stream>;
    /// What Cloudflare knows of the client.
    #[wasm_bindgen(method, getter)]
    pub fn cf(this: &Request) -> JsValue;

    pub type Stream;
    #[wasm_bindgen(method, js_name = getReader)]
    pub fn reader(this: &Stream) -> Reader;

    pub type Reader;
    /// Gives an object whose `value` is the next bytes, or is undefined at the end.
    #[wasm_bindgen(method, catch)]
    pub async fn read(this: &Reader) -> Result<JsValue, JsValue>;

    pub type Response;
    #[wasm_bindgen(constructor)]
    pub fn new(body: &JsValue, options: &JsValue) -> Response;
    #[wasm_bindgen(method, getter)]
    pub fn status(this: &Response) -> u16;
    #[wasm_bindgen(method, getter)]
    pub fn headers(this: &Response) -> Headers;
    #[wasm_bindgen(method, catch, js_name = arrayBuffer)]
    pub async fn array_buffer(this: &Response) -> Result<ArrayBuffer, JsValue>;

    pub type Blob;
    #[wasm_bindgen(constructor)]
    pub fn new(parts: &Array) -> Blob;

    pub type Headers;
    #[wasm_bindgen(constructor)]
    pub fn new() -> Headers;
    #[wasm_bindgen(method)]
    pub fn get(this: &Headers, name: &str) -> Option<String>;
    #[wasm_bindgen(method, catch)]
    pub fn append(this: &Headers, name: &str, value: &str) -> Result<(), JsValue>;

    /// One request's own. It must not be handed to another request.
    #[derive(Clone)]
    pub type Context;
    #[wasm_bindgen(method, js_name = waitUntil)]
    pub fn wait_until(this: &Context, work: &Promise);

    #[wasm_bindgen(js_name = setTimeout)]
    pub fn set_timeout(callback: &Function, delay_ms: f64) -> JsValue;
    #[wasm_bindgen(js_name = clearTimeout)]
    pub fn clear_timeout(timer: &JsValue);
    #[wasm_bindgen(js_namespace = AbortSignal, js_name = timeout)]
    pub fn abort_after(delay_ms: f64) -> JsValue;
    #[wasm_bindgen(catch, js_namespace = globalThis, js_name = fetch)]
    pub async fn send(url: &str, options: &JsValue) -> Result<Response, JsValue>;

    pub type Cache;
    #[wasm_bindgen(catch, js_namespace = caches, js_name = open)]
    pub async fn open_cache(name: &str) -> Result<Cache, JsValue>;
    #[wasm_bindgen(method, catch, js_name = match)]
    pub async fn find(this: &Cache, url: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    pub async fn put(this: &Cache, url: &str, response: &Response) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    pub async fn delete(this: &Cache, url: &str) -> Result<JsValue, JsValue>;

    pub type RateLimiter;
    #[wasm_bindgen(method, catch)]
    pub fn limit(this: &RateLimiter, options: &JsValue) -> Result<Promise, JsValue>;

    #[wasm_bindgen(js_namespace = crypto, js_name = getRandomValues)]
    pub fn fill_random(bytes: &mut [u8]);
    #[wasm_bindgen(catch, js_namespace = ["crypto", "subtle"], js_name = importKey)]
    pub async fn import_key(
        format: &str,
        key: &JsValue,
        algorithm: &JsValue,
        extractable: bool,
        usages: &JsValue,
    ) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(catch, js_namespace = ["crypto", "subtle"])]
    pub async fn verify(
        algorithm: &JsValue,
        key: &JsValue,
        signature: &JsValue,
        text: &JsValue,
    ) -> Result<JsValue, JsValue>;
}

impl Context {
    /// Runs work that others may wait for. It goes on when this request has been answered or its client has left.
    pub fn spawn<F: Future<Output = ()> + 'static>(&self, work: impl FnOnce(Self) -> F) {
        self.wait_until(&future_to_promise(work(self.clone()).map(|()| Ok(JsValue::UNDEFINED))));
    }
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
