//! The tiered cache as a library, on the Redis that `./x test` names in `SEAWALL_TEST_REDIS`.

#![cfg(test)]

mod races;
mod reads;
mod source;
