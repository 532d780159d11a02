//! What the requests in one isolate share, and one request's handle on it.

use std::cell::RefCell;
use std::rc::Rc;

use seawall_shared::cors::Cors;
use seawall_shared::problem::Problem;
use wasm_bindgen::JsValue;

use crate::acknowledged::Acknowledged;
use crate::auth::Authenticator;
use crate::batcher::Batcher;
use crate::cache::Cache;
use crate::geography::Place;
use crate::http::Request;
use crate::origins::{Likes, Origins, OwnLikes};
use crate::platform::{Context, property};
use crate::semaphore::Semaphore;
use crate::settings::{Settings, Variables};

const WAITING_WRITES: usize = 8_192;
/// Counted in ids.
const WAITING_READS: usize = 16_384;

pub struct Isolate {
    pub cors: Cors,
    pub demo: bool,
    pub auth: Authenticator,
    /// It serves all of the isolate's users, from the region that is nearest to the first of them.
    pub cache: Rc<Cache>,
    /// One of each for every region.
    homes: Vec<Home>,
    places: Vec<Place>,
    /// Apart from the reads, so that a flood of one kind leaves room for the other.
    pub waiting_writes: Semaphore,
    pub waiting_reads: Rc<Semaphore>,
}

/// The way to the origins for the users who are nearest to one region.
pub struct Home {
    pub origins: Rc<Origins>,
    pub likes: Rc<Batcher<Likes>>,
    pub own_likes: Rc<Batcher<OwnLikes>>,
}

impl Isolate {
    fn new(settings: Settings, first: &Request) -> Self {
        // Every like names these, and making a JavaScript string is a call into the runtime.
        for name in ["authorization", "origin", "LIKE_LIMIT", "key", "success"] {
            wasm_bindgen::intern(name);
        }
        settings.warnings().for_each(|warning| worker::console_warn!("{warning}"));
        let (waiting_reads, seed) = (Rc::new(Semaphore::new(WAITING_READS)), js_sys::Math::random().to_bits());
        let acknowledged = Rc::new(Acknowledged::new(seed));
        let home = |origins: Rc<Origins>| Home {
            likes: Batcher::new(Likes { origins: Rc::clone(&origins), acknowledged: Rc::clone(&acknowledged) }),
            own_likes: Batcher::new(OwnLikes(Rc::clone(&origins))),
            origins,
        };
        let origins = Origins::of_each(&settings.regions, &settings.service_authorization);
        let homes = Vec::from_iter(origins.into_iter().map(Rc::new).map(home));
        let places = Vec::from_iter(settings.regions.iter().map(|region| region.place));
        let nearest = nearest(&places, first);
        let (deployment, origins) = (settings.regions[nearest].urls[0].clone(), Rc::clone(&homes[nearest].origins));
        Self {
            cors: settings.cors,
            demo: settings.demo,
            auth: Authenticator::new(settings.tokens, &waiting_reads),
            cache: Rc::new(Cache::new(deployment, origins, &acknowledged, Rc::clone(&waiting_reads), seed)),
            homes,
            places,
            waiting_writes: Semaphore::new(WAITING_WRITES),
            waiting_reads,
        }
    }
}

/// The first, for a client whose place is not known.
fn nearest(places: &[Place], request: &Request) -> usize {
    if places.len() == 1 { 0 } else { request.place().map_or(0, |place| place.by_distance(places)[0]) }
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
pub fn isolate_for(environment: &JsValue, request: &Request) -> Result<Rc<Isolate>, Problem> {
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
                .map(|settings| Rc::new(Isolate::new(settings, request)))
                .inspect_err(|problem| worker::console_error!("{problem}")),
        };
        *configured = Some(Configured { environment: environment.clone(), variables, isolate: isolate.clone() });
        isolate
    })
}

/// One request, with its access to the isolate and to the runtime. It must not be handed to another request.
pub struct Invocation {
    pub isolate: Rc<Isolate>,
    pub request: Request,
    pub environment: JsValue,
    pub context: Context,
}

impl Invocation {
    pub fn home(&self) -> &Home {
        &self.isolate.homes[nearest(&self.isolate.places, &self.request)]
    }
}
