//! Exactly-once admission of retried messages inside a bounded time window.
