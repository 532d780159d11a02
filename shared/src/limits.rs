//! The sizes that a request may have.

pub(crate) const NAMESPACE_BYTES: usize = 32;
pub(crate) const ID_BYTES: usize = 512;
pub(crate) const USER_BYTES: usize = 128;
pub const IDS_PER_READ: usize = 100;
pub const OPERATIONS_PER_BATCH: usize = 1_000;
pub const REACTION_BYTES: usize = 16;
pub const MOST_AMOUNT: u8 = 100;
/// Room for a visitor's token.
pub const ADOPTION_BYTES: usize = 2 * TOKEN_BYTES;
pub(crate) const URL_BYTES: usize = 16 * 1024;
pub(crate) const TOKEN_BYTES: usize = 8 * 1024;
pub const ITEM_BYTES: usize = 1024 * 1024;
/// The shortest secret or static token that is accepted.
pub const SECRET_MIN_BYTES: usize = 32;
