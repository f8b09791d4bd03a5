//! The routes, and which of them a request's `model` names.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::arm::{Arm, ArmSettings};
use crate::{RoutesError, pool, routes_file};

/// How long upstreams are waited for.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// The longest wait for a whole answer, or for a stream's first token.
    pub answer: Duration,
    /// The longest wait for each further piece of a stream.
    pub idle: Duration,
}

/// The routes of a file, checked, and with their API keys read from the environment.
#[derive(Debug)]
pub struct RouteTable(BTreeMap<String, Vec<ArmSettings>>);

impl RouteTable {
    /// Reads a routes file. `variable` gives the value of an environment variable.
    ///
    /// # Errors
    /// If the file cannot be read, or has a mistake. The message names its line, and never shows a key.
    pub fn read(
        path: &Path,
        timeouts: Timeouts,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, RoutesError> {
        routes_file::read(path, timeouts, &variable).map(Self)
    }
}

/// The routes while they are served.
#[derive(Debug)]
pub(crate) struct LiveRoutes(BTreeMap<String, Arc<[Arm]>>);

impl LiveRoutes {
    /// Fails if an upstream is `https`, and no certificate authority is found.
    pub fn new(table: RouteTable) -> io::Result<Self> {
        let connector =
            pool::connector(table.0.values().flatten().any(|arm| arm.uri.scheme_str() == Some("https")))?;
        let routes = table.0.into_iter().map(|(name, arms)| {
            let arms =
                arms.into_iter().map(|settings| Arm::new(&name, settings, connector.clone())).collect();
            (name, arms)
        });
        Ok(Self(routes.collect()))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The arms of the route that is `key`, or else of the nearest that it is under.
    pub fn arms_for(&self, key: &str) -> Option<&Arc<[Arm]>> {
        let ancestors = key.rmatch_indices('/').map(|(slash, _)| &key[..slash]);
        [key].into_iter().chain(ancestors).find_map(|name| self.0.get(name))
    }
}
