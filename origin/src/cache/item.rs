//! An item, and its form in Redis.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use ring::digest::{SHA256, digest};
use seawall_shared::limits::ITEM_BYTES;

use super::{Cached, Values};

const COMPRESS_ABOVE_BYTES: usize = 10 * 1024;
/// 16 bytes of SHA-256 in base64, in quotes.
const ETAG_BYTES: usize = 24;

const MISSING: u8 = b'-';
const PLAIN: u8 = b'p';
const LZ4: u8 = b'z';

/// The bytes that a loader gave, unchanged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item(Arc<(Bytes, Bytes)>);

impl Item {
    pub(crate) fn new(body: &[u8]) -> Self {
        let etag = format!("\"{}\"", URL_SAFE_NO_PAD.encode(&digest(&SHA256, body).as_ref()[..16]));
        // A copy, so that the item holds on to no more memory than it is weighed at.
        Self(Arc::new((Bytes::copy_from_slice(body), etag.into())))
    }

    pub fn body(&self) -> &Bytes {
        &self.0.0
    }

    /// A strong HTTP entity tag, with its quotes. It depends on the body alone.
    pub fn etag(&self) -> &str {
        str::from_utf8(&self.0.1).unwrap_or_default()
    }

    pub(crate) fn etag_bytes(&self) -> Bytes {
        self.0.1.clone()
    }
}

impl Cached for Option<Item> {
    const KIND: Values = Values::Large;

    fn bytes(&self) -> usize {
        self.as_ref().map_or(0, |item| item.body().len())
    }
}

/// A kind byte, the entity tag, and the body.
pub fn encode(item: Option<&Item>) -> Vec<u8> {
    match item {
        None => vec![MISSING],
        Some(item) if item.body().len() > COMPRESS_ABOVE_BYTES => {
            [&[LZ4], item.etag().as_bytes(), &lz4_flex::compress_prepend_size(item.body())].concat()
        }
        Some(item) => [&[PLAIN], item.etag().as_bytes(), item.body()].concat(),
    }
}

/// The outer `None` is for a value that cannot be read, the inner for "not found".
pub fn decode(value: &[u8]) -> Option<Option<Item>> {
    let (kind, rest) = value.split_first()?;
    if *kind == MISSING {
        return Some(None);
    }
    let (etag, stored) = rest.split_at_checked(ETAG_BYTES)?;
    let body = match *kind {
        PLAIN => Bytes::copy_from_slice(stored),
        LZ4 => {
            let (size, compressed) =
                lz4_flex::block::uncompressed_size(stored).ok().filter(|(size, _)| *size <= ITEM_BYTES)?;
            lz4_flex::decompress(compressed, size).ok()?.into()
        }
        _ => return None,
    };
    Some(Some(Item(Arc::new((body, Bytes::copy_from_slice(etag))))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_pinned() {
        assert_eq!(encode(Some(&Item::new(b"{}"))), br#"p"RBNvo1WzZ4oRRq0W9-hkng"{}"#);
        assert_eq!(decode(b"-"), Some(None));
        assert_eq!(decode(b"q"), None);
    }

    #[test]
    fn a_large_item_is_compressed_and_comes_back_whole() {
        let item = Item::new("[1,2,3],".repeat(4_000).as_bytes());
        let value = encode(Some(&item));
        assert!(value.len() < 1_000);
        assert_eq!(decode(&value), Some(Some(item)));
    }
}
