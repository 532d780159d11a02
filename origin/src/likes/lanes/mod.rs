//! Likes in Redis. Each function makes one script call for each lane that its input touches.

mod read;
mod write;

pub use read::{Head, heads, keys_of, members};
pub use write::{Accepted, Fence, Page, accept, forget, load, merge, open, unload};
