use ring::digest::{Context, SHA256};

/// What a message said: the first 128 bits of a SHA-256. Stable across releases, so it can be stored.
///
/// ```
/// use pointsman_fence::PayloadHash;
///
/// let hash = PayloadHash::of(b"pay 25 EUR");
/// assert_ne!(hash, PayloadHash::of(b"pay 90 EUR"));
/// // To a database column and back.
/// let column: Vec<u8> = hash.0.to_vec();
/// assert_eq!(PayloadHash(column.try_into().unwrap()), hash);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct PayloadHash(pub [u8; 16]);

impl PayloadHash {
    /// The hash of a payload whose retries repeat it byte for byte. Otherwise use a [`PayloadHasher`].
    pub fn of(bytes: &[u8]) -> Self {
        PayloadHasher::new().bytes(bytes).finish()
    }
}

/// Hashes parsed values, so that a retry which was serialised differently is still a duplicate.
///
/// Feed the same kinds of value in the same order for each type of message, starting with its type.
///
/// ```
/// use pointsman_fence::PayloadHasher;
///
/// let hash = |payee: &str, note: &str, fee: f64| {
///     PayloadHasher::new().text(payee).text(note).number(fee).finish()
/// };
/// assert_eq!(hash("ab", "c", 0.0), hash("ab", "c", -0.0));
/// assert_ne!(hash("ab", "c", 0.0), hash("a", "bc", 0.0));
/// ```
#[derive(Clone, Debug)]
pub struct PayloadHasher {
    // One long update is several times quicker than many short ones.
    encoded: Vec<u8>,
}

impl Default for PayloadHasher {
    fn default() -> Self {
        Self::new()
    }
}

impl PayloadHasher {
    /// A hasher with no values added yet.
    pub fn new() -> Self {
        Self { encoded: Vec::with_capacity(128) }
    }

    /// Adds an integer, as 8 bytes. Its hash differs from that of the same value given to
    /// [`number`](Self::number).
    pub fn integer(&mut self, value: u64) -> &mut Self {
        self.encoded.extend(value.to_le_bytes());
        self
    }

    /// Adds a floating-point number. Negative zero hashes as zero.
    pub fn number(&mut self, value: f64) -> &mut Self {
        self.integer((value + 0.0).to_bits())
    }

    /// Adds bytes with their length, so that adjacent values cannot run together.
    pub fn bytes(&mut self, value: &[u8]) -> &mut Self {
        self.integer(value.len() as u64).encoded.extend(value);
        self
    }

    /// Adds text with its length, so that adjacent values cannot run together.
    pub fn text(&mut self, value: &str) -> &mut Self {
        self.bytes(value.as_bytes())
    }

    /// The hash of what was added.
    pub fn finish(&self) -> PayloadHash {
        let mut context = Context::new(&SHA256);
        context.update(&self.encoded);
        let mut hash = [0; 16];
        hash.copy_from_slice(&context.finish().as_ref()[..16]);
        PayloadHash(hash)
    }
}
