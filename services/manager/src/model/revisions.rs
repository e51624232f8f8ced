//! Counts of changes. They only rise: whatever is made from the model notes the counts that it was made from, so
//! nobody has to clear a flag.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Revisions {
    /// Anything that a snapshot shows.
    pub shown: u64,
    /// Anything that calls for a pass.
    pub due: u64,
    pub cables: u64,
    pub unicast: u64,
    pub multicast: u64,
    pub ports: u64,
    pub managers: u64,
    pub obstacles: u64,
    pub reroutes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    Cables,
    /// LIDs, the links to avoid, or forwarding tables that the SM did not write.
    Unicast,
    /// Multicast tables that the SM did not write.
    Multicast,
    /// A port has lost what it was set to, so it must be set up again before it is brought up.
    Ports,
    /// The other subnet managers must be asked again.
    Managers,
    /// A link has begun to be silent.
    Obstacles,
    /// An operator wants routes from scratch.
    Reroute,
    /// Nothing has changed, but what failed is to be tried again.
    Retry,
    /// A change that calls for no pass, such as one that the SM made itself.
    Shown,
    Other,
}

impl Revisions {
    pub fn raise(&mut self, topic: Topic) {
        use Topic::*;
        self.shown += u64::from(!matches!(topic, Managers | Reroute | Retry));
        self.due += u64::from(!matches!(topic, Managers | Multicast | Shown));
        match topic {
            Cables => self.cables += 1,
            Unicast => self.unicast += 1,
            Multicast => self.multicast += 1,
            Ports => self.ports += 1,
            Managers => self.managers += 1,
            Obstacles => self.obstacles += 1,
            Reroute => self.reroutes += 1,
            Retry | Shown | Other => {}
        }
    }

    /// Whether a pass that began at `start` has lost the ground that its earlier phases stood on.
    pub fn undermine(&self, start: &Self) -> bool {
        (self.cables, self.unicast, self.ports) != (start.cables, start.unicast, start.ports)
    }
}
