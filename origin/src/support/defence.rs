//! The defences that the simulator can take out, to show that it would notice.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Defence {
    /// A click is restamped only over a clock that is ahead, and never over a click that came later.
    ClickOrder,
    /// A batch that fails is made smaller, and a subject that fails alone is set aside.
    SmallerBatches,
    /// A queued row that cannot be read is set aside.
    UnreadableRows,
    /// The LiveTier reports every failover as a loss.
    #[cfg(test)]
    Failovers,
    /// The LiveTier reports how far the totals trail.
    #[cfg(test)]
    MeasuredAge,
}

impl Defence {
    /// Never, outside a simulation.
    pub fn is_out(self) -> bool {
        #[cfg(test)]
        return super::simulation::lacks(self);
        #[cfg(not(test))]
        false
    }
}
