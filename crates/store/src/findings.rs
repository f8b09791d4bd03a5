use std::fmt;

/// Further faults are only counted, since a longer list would tell an operator nothing new.
const MOST_LISTED: usize = 100;

/// What is wrong with a store, in words that name each row or key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    /// The first hundred faults.
    pub listed: Vec<String>,
    /// How many there are in all.
    pub count: u64,
    /// How many of them are damaged events or pages of usage, which affect nothing else.
    pub contained: u64,
}

impl Findings {
    pub(crate) fn add(&mut self, fault: impl fmt::Display) {
        self.count += 1;
        if self.listed.len() < MOST_LISTED {
            self.listed.push(fault.to_string());
        }
    }

    pub(crate) fn add_contained(&mut self, fault: impl fmt::Display) {
        self.add(fault);
        self.contained += 1;
    }

    /// Whether a learner can serve the store in spite of them.
    pub fn are_contained(&self) -> bool {
        self.count == self.contained
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.listed.first().map_or("no fault", String::as_str))?;
        if self.count > 1 { write!(formatter, " (and {} more)", self.count - 1) } else { Ok(()) }
    }
}
