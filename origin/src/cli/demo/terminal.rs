//! Noticing that the user has pressed Enter.

use std::io::{IsTerminal, stdin};
use std::sync::Arc;

use tokio::sync::Notify;

/// Wakes whoever is waiting at each press. `None` if there is no terminal to read.
pub fn watch_enter() -> Option<Arc<Notify>> {
    if !stdin().is_terminal() || is_in_background() {
        return None;
    }
    let enter = Arc::new(Notify::new());
    let pressed = enter.clone();
    // A read cannot be cancelled, so it gets a thread that the runtime does not wait for.
    std::thread::spawn(move || stdin().lines().map_while(Result::ok).for_each(|_| pressed.notify_waiters()));
    Some(enter)
}

/// A job that was started with `&` is suspended if it reads its terminal, and the origin with it.
fn is_in_background() -> bool {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap_or_default();
    let fields: Vec<_> = stat.rsplit(')').next().unwrap_or_default().split_whitespace().collect();
    matches!(fields[..], [_state, _parent, group, _session, _terminal, foreground, ..] if group != foreground)
}
