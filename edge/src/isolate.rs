//! What the requests in one isolate share, and one request's handle on it.

use std::cell::RefCell;
use std::rc::Rc;

use futures_util::FutureExt;
use js_sys::futures::future_to_promise;
use seawall_shared::problem::Problem;
use wasm_bindgen::JsValue;

use crate::auth::KeyCache;
use crate::batcher::Batcher;
use crate::cache::Cache;
use crate::gate::Gate;
use crate::origins::{Counts, Likes, Origins, OwnLikes};
use crate::platform::{js, property};
use crate::settings::{Settings, Variables};

const WAITING_WRITES: usize = 8_192;
/// Counted in ids.
const WAITING_READS: usize = 16_384;

pub struct Isolate {
    pub settings: Settings,
    pub origins: Origins,
    pub keys: KeyCache,
    pub cache: Cache,
    pub likes: Rc<Batcher<Likes>>,
    pub counts: Rc<Batcher<Counts>>,
    pub own_likes: Rc<Batcher<OwnLikes>>,
    /// Apart from the reads, so that a flood of one kind leaves room for the other.
    pub waiting_writes: Gate,
    pub waiting_reads: Gate,
}

impl Isolate {
    fn new(settings: Settings) -> Self {
        // Every like names these, and making a JavaScript string is a call into the runtime.
        for name in ["authorization", "origin", "LIKE_LIMIT", "key", "success"] {
            wasm_bindgen::intern(name);
        }
        Self {
            origins: Origins::new(&settings.origin_urls),
            settings,
            keys: KeyCache::default(),
            cache: Cache::new(js_sys::Math::random().to_bits()),
            likes: Rc::default(),
            counts: Rc::default(),
            own_likes: Rc::default(),
            waiting_writes: Gate::new(WAITING_WRITES),
            waiting_reads: Gate::new(WAITING_READS),
        }
    }
}

struct Configured {
    environment: JsValue,
    variables: Variables,
    isolate: Result<Rc<Isolate>, Problem>,
}

thread_local! {
    static CONFIGURED: RefCell<Option<Configured>> = const { RefCell::new(None) };
}

/// Cloudflare may keep an isolate through a deployment that changes only settings, such as a rotated secret.
fn isolate_for(environment: &JsValue) -> Result<Rc<Isolate>, Problem> {
    CONFIGURED.with_borrow_mut(|configured| {
        if let Some(known) = configured.as_ref().filter(|known| known.environment == *environment) {
            return known.isolate.clone();
        }
        let variables = Variables::read(|name| {
            let value = property(environment, name);
            if value.is_undefined() { Some(String::new()) } else { value.as_string() }
        });
        let isolate = match configured.take().filter(|known| known.variables == variables) {
            Some(known) => known.isolate,
            None => Settings::parse(&variables)
                .map(|settings| Rc::new(Isolate::new(settings)))
                .inspect_err(|problem| worker::console_error!("{problem}")),
        };
        *configured = Some(Configured { environment: environment.clone(), variables, isolate: isolate.clone() });
        isolate
    })
}

/// One request's access to the isolate and to the runtime. It must not be handed to another request.
#[derive(Clone)]
pub struct Scope {
    pub isolate: Rc<Isolate>,
    pub environment: JsValue,
    context: js::Context,
}

impl Scope {
    pub fn new(environment: JsValue, context: js::Context) -> Result<Self, Problem> {
        Ok(Self { isolate: isolate_for(&environment)?, environment, context })
    }

    /// Runs work that others may wait for. It goes on when this request has been answered or its client has left.
    pub fn spawn<F: Future<Output = ()> + 'static>(&self, work: impl FnOnce(Self) -> F) {
        let done = future_to_promise(work(self.clone()).map(|()| Ok(JsValue::UNDEFINED)));
        self.context.wait_until(&done);
    }
}
