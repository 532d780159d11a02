//! Places on Earth, and which is nearest.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Place {
    latitude: f64,
    longitude: f64,
}

impl Place {
    /// In degrees north and east.
    pub fn new(latitude: f64, longitude: f64) -> Option<Self> {
        (latitude.abs() <= 90.0 && longitude.abs() <= 180.0).then_some(Self { latitude, longitude })
    }

    /// The places' indexes, the nearest first. Of two that are as near, the earlier comes first.
    pub fn by_distance(self, places: &[Self]) -> Vec<usize> {
        let mut indexes = Vec::from_iter(0..places.len());
        indexes.sort_by(|a, b| self.nearness(places[*b]).total_cmp(&self.nearness(places[*a])));
        indexes
    }

    /// The cosine of the angle between the two, as seen from the Earth's centre.
    fn nearness(self, other: Self) -> f64 {
        let (here, there) = (self.latitude.to_radians(), other.latitude.to_radians());
        here.sin() * there.sin() + here.cos() * there.cos() * (self.longitude - other.longitude).to_radians().cos()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_way_may_cross_the_date_line() {
        let place = |(latitude, longitude)| Place::new(latitude, longitude).unwrap();
        let (frankfurt, oregon, tokyo) = ((50.1, 8.7), (45.8, -119.7), (35.7, 139.7));
        assert_eq!(place(tokyo).by_distance(&[frankfurt, oregon, tokyo, tokyo].map(place)), [2, 3, 1, 0]);
        assert_eq!([Place::new(91.0, 0.0), Place::new(0.0, f64::NAN)], [None; 2]);
    }
}
