//! A small gateway for any OpenAI-compatible client, in front of any OpenAI-compatible upstreams.
//!
//! It routes, measures and reports, and translates nothing: a request's bytes go upstream with only `model`
//! replaced, and an answer's come back as they are. Read a [`RouteTable`], and serve [`ProxyApi`] with a
//! [`pointsman_http::Server`].

mod answer;
mod api;
mod api_key;
mod arm;
mod attempts;
mod events;
mod failure;
mod json;
mod pool;
mod price;
mod request;
mod routes_file;
mod stream;
mod table;
mod upstream;

pub use api::ProxyApi;
pub use routes_file::RoutesError;
pub use table::{RouteTable, Timeouts};

/// The most bytes in a request, in an answer that is not streamed, and in one event of a stream. Providers take up
/// to 50 MB of images in a request.
pub const MAX_BODY_BYTES: usize = 64 << 20;
