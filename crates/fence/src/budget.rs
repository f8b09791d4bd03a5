use crate::Refusal;

/// What is left of the budget at one moment. Made by [`Gate::room`](crate::Gate::room).
///
/// Messages dated ahead of the present, which only a wrong clock lets in, are counted apart against the same
/// limit. They cannot be deleted until their time has come and gone, and must not shut out the present till then.
///
/// ```
/// use pointsman_fence::{Floor, Gate, Now, Refusal, Watermark, Window};
///
/// let (window, watermark) = (Window::new(1_000, Floor::default()).unwrap(), Watermark::default());
/// let stored = [4_900, 900_000];
/// let stored_after = |ms| stored.iter().filter(|&&time| time > ms).count() as u64;
/// let mut room = Gate::new(window, &watermark, Now::at(5_000)).room(2, 2, stored_after);
/// assert_eq!(room.take(5_000), Ok(()));
/// assert_eq!(room.take(5_000), Err(Refusal::Full { limit: 2 }));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Room {
    pub(crate) limit: u64,
    pub(crate) present_ms: u64,
    pub(crate) present: u64,
    pub(crate) ahead: u64,
}

impl Room {
    /// Takes a place for a new message with this time.
    ///
    /// # Errors
    /// [`Refusal::Full`]. Compact what has expired and ask again before passing that on to the sender.
    pub fn take(&mut self, time_ms: u64) -> Result<(), Refusal> {
        let held = if time_ms > self.present_ms { &mut self.ahead } else { &mut self.present };
        if *held >= self.limit {
            return Err(Refusal::Full { limit: self.limit });
        }
        *held += 1;
        Ok(())
    }

    /// The messages that hold the budget of the present.
    pub fn present(&self) -> u64 {
        self.present
    }

    /// The messages dated ahead of the present.
    pub fn ahead(&self) -> u64 {
        self.ahead
    }
}
