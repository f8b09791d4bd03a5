use std::fmt;
use std::str::FromStr;

use sqlx::postgres::PgConnectOptions;
use tracing::subscriber::{NoSubscriber, with_default};

use crate::StoreError;

const PARAMETERS: [&str; 12] = [
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
];

/// A PostgreSQL database. It never shows its password.
#[derive(Clone)]
pub struct Address(pub(super) Box<PgConnectOptions>);

impl FromStr for Address {
    type Err = StoreError;

    fn from_str(url: &str) -> Result<Self, StoreError> {
        let refused = |why: &str| StoreError::Refused(format!("the PostgreSQL URL {why}"));
        let (_, rest) = url.split_once("://").ok_or_else(|| refused("must start with postgres://"))?;
        // Otherwise part of such a password would be taken for the database's name, and shown.
        if rest.split_once(['/', '?', '#']).is_some_and(|(_, after_host)| after_host.contains('@')) {
            return Err(refused("has an @ after its host; percent-encode any of / ? # @ in the password"));
        }
        let query = rest.split_once('?').map_or("", |(_, query)| query);
        // sqlx would pass over a misspelt `sslmode`, and connect unverified.
        if !query
            .split_terminator('&')
            .all(|pair| pair.split_once('=').is_some_and(|(name, _)| PARAMETERS.contains(&name)))
        {
            return Err(refused(&format!(
                "has an unknown parameter; the known ones are {}",
                PARAMETERS.join(", ")
            )));
        }
        // sqlx logs the lines of a password file that it cannot read.
        let options = with_default(NoSubscriber::new(), || url.parse::<PgConnectOptions>());
        options
            .map(|options| Self(Box::new(options)))
            .map_err(|error| refused(&format!("is not valid: {error}")))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (user, database) = (self.0.get_username(), self.0.get_database().unwrap_or_default());
        write!(formatter, "postgres://{user}@{}:{}/{database}", self.0.get_host(), self.0.get_port())
    }
}
