//! What all commands' settings have in common: a bad one is named, and the exit code is 2.

use std::ffi::OsString;
use std::fmt;
use std::net::{SocketAddr, ToSocketAddrs};

use clap::error::{ContextKind, ContextValue};
use clap::{Args, Parser};
use pointsman_http::{Guard, Token};
use pointsman_store::Location;

/// A setting that clap cannot judge alone, or whose value must not be shown.
#[derive(Debug)]
pub struct BadSetting(pub String);

impl fmt::Display for BadSetting {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for BadSetting {}

/// Parses a command line. clap names only the flag of a bad value, so this adds its variable.
pub fn parse<Cli: Parser>(words: Vec<OsString>) -> Cli {
    Cli::try_parse_from(&words).unwrap_or_else(|mut error| {
        let Some(flag) = error.get(ContextKind::InvalidArg).map(ToString::to_string) else { error.exit() };
        if flag.contains("://") || flag.contains("password=") {
            error.insert(ContextKind::InvalidArg, ContextValue::String("(a URL, not shown)".into()));
            error.remove(ContextKind::Suggested);
        }
        let mut cli = Cli::command();
        cli.build();
        let invoked = words.iter().skip(1).find_map(|word| cli.find_subcommand(word));
        let argument = invoked.unwrap_or(&cli).get_arguments().find(|argument| argument.to_string() == flag);
        if let Some(variable) = argument.and_then(|argument| argument.get_env()) {
            error.insert(
                ContextKind::InvalidArg,
                ContextValue::String(format!("{flag} ({})", variable.display())),
            );
        }
        error.exit()
    })
}

#[derive(Args)]
pub struct Db {
    /// The store: a SQLite file, or a postgres:// URL
    #[arg(
        long,
        env = "BANDIT_DB",
        default_value = "learner.db",
        hide_env_values = true,
        value_name = "STORE"
    )]
    db: String,
}

impl Db {
    pub fn location(&self) -> Result<Location, BadSetting> {
        location(&self.db, "--db (BANDIT_DB)")
    }
}

/// A store's location, checked here since clap would show a bad value, password and all.
pub fn location(value: &str, setting: &str) -> Result<Location, BadSetting> {
    value.parse().map_err(|error| BadSetting(format!("{setting}: {error}")))
}

/// The learner's tokens, which `serve` asks for and the commands that call it send.
#[derive(Args)]
pub struct Tokens {
    /// The bearer token for sending events and reading
    #[arg(
        long,
        env = "BANDIT_API_TOKEN",
        hide_env_values = true,
        allow_hyphen_values = true,
        value_name = "TOKEN"
    )]
    api_token: Option<String>,
    /// The bearer token for set, unset, seed, reset and delete, which is good for all else too
    #[arg(
        long,
        env = "BANDIT_ADMIN_TOKEN",
        hide_env_values = true,
        allow_hyphen_values = true,
        value_name = "TOKEN"
    )]
    admin_token: Option<String>,
}

impl Tokens {
    pub fn guard(&self) -> Result<Guard, BadSetting> {
        Ok(Guard {
            api_token: token(self.api_token.as_deref(), "BANDIT_API_TOKEN")?,
            admin_token: token(self.admin_token.as_deref(), "BANDIT_ADMIN_TOKEN")?,
        })
    }

    /// The admin token if there is one, or else the API token. Both are validated first.
    pub fn strongest(&self) -> Result<Option<&str>, BadSetting> {
        self.guard().map(|_| self.admin_token.as_deref().or(self.api_token.as_deref()))
    }
}

/// A token, checked here since clap would show a bad value.
pub fn token(value: Option<&str>, variable: &str) -> Result<Option<Token>, BadSetting> {
    value.map(str::parse).transpose().map_err(|rule| BadSetting(format!("{variable} {rule}")))
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let first = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    first.ok_or_else(|| "give a host and a port, such as 127.0.0.1:8090".into())
}

/// Refuses to listen beyond this machine without a token.
pub fn check_exposure(
    listen: SocketAddr,
    token: Option<&Token>,
    [address, needs]: [&str; 2],
) -> Result<(), BadSetting> {
    if listen.ip().to_canonical().is_loopback() || token.is_some() {
        return Ok(());
    }
    Err(BadSetting(format!("{address} is {listen}, which other machines can reach; set {needs} too")))
}

pub fn fraction(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|value| (0.0..=1.0).contains(value))
        .ok_or_else(|| "give a number from 0 to 1".into())
}
