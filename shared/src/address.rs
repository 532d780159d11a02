//! Which clients' addresses share a rate limit.

use std::net::{IpAddr, Ipv6Addr};

/// An IPv4 address stands alone, however it is written. One IPv6 customer has a whole /64.
pub fn network_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        v4 => v4,
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn ipv6_counts_by_its_first_64_bits(prefix in 1..=u64::MAX, host: u64) {
            let address = |host: u64| IpAddr::from(Ipv6Addr::from_bits(u128::from(prefix) << 64 | u128::from(host)));
            prop_assert_eq!(network_of(address(host)), address(0));
        }

        #[test]
        fn ipv4_counts_whole_even_when_mapped(address: Ipv4Addr) {
            prop_assert_eq!(network_of(address.into()), address);
            prop_assert_eq!(network_of(address.to_ipv6_mapped().into()), address);
        }
    }
}
