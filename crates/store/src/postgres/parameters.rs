//! A connection URL and the environment, read as libpq reads them.

use std::collections::HashMap;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use crate::StoreError;
use crate::error::Result;

/// Each parameter that the learner takes, with the variable that stands in for it.
const TAKEN: [(&str, Option<&str>); 30] = [
    ("host", Some("PGHOST")),
    ("hostaddr", Some("PGHOSTADDR")),
    ("port", Some("PGPORT")),
    ("dbname", Some("PGDATABASE")),
    ("user", Some("PGUSER")),
    ("password", Some("PGPASSWORD")),
    ("passfile", Some("PGPASSFILE")),
    ("application_name", Some("PGAPPNAME")),
    ("options", Some("PGOPTIONS")),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("channel_binding", Some("PGCHANNELBINDING")),
    ("gssencmode", Some("PGGSSENCMODE")),
    ("sslmode", Some("PGSSLMODE")),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslcrl", Some("PGSSLCRL")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslkey", Some("PGSSLKEY")),
    ("sslsni", Some("PGSSLSNI")),
    ("sslnegotiation", Some("PGSSLNEGOTIATION")),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION")),
    // These are accepted and ignored. The learner sets its own name, uses UTF8, never compresses, has its own
    // timeouts, and wants the one primary.
    ("fallback_application_name", None),
    ("client_encoding", None),
    ("sslcompression", None),
    ("keepalives", None),
    ("keepalives_idle", None),
    ("keepalives_interval", None),
    ("keepalives_count", None),
    ("tcp_user_timeout", None),
    ("load_balance_hosts", None),
];

/// Parameters that are refused, each with its variable and advice. Ignoring one would connect less safely
/// than was asked, or to the wrong place.
const REFUSED: [(&str, Option<&str>, &str); 10] = [
    ("service", Some("PGSERVICE"), "put the service's parameters in the URL"),
    ("requiressl", Some("PGREQUIRESSL"), "use sslmode"),
    ("require_auth", Some("PGREQUIREAUTH"), "channel_binding=require insists on SCRAM"),
    ("requirepeer", Some("PGREQUIREPEER"), "guard the socket by its folder's permissions"),
    ("sslcrldir", Some("PGSSLCRLDIR"), "put the lists in one file, and name it in sslcrl"),
    ("sslcertmode", Some("PGSSLCERTMODE"), "a client certificate is sent if there is one"),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION"), "the learner speaks TLS 1.2 and 1.3"),
    ("sslpassword", None, "decrypt the key, and let only its owner read it"),
    ("pgbouncer", None, "it marks a transaction pooler, so use the direct or session address"),
    ("schema", None, "use options=-csearch_path%3DNAME"),
];

/// The value of each parameter that is set. No error shows a value, since it may be a stray part of a password.
pub struct Parameters(HashMap<&'static str, Value>);

struct Value {
    text: String,
    /// The variable that it came from, if not from the URL.
    variable: Option<&'static str>,
}

impl Parameters {
    pub fn read(url: &str, environment: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let (_, rest) = url.split_once("://").ok_or_else(|| bad_url("must start with postgres://"))?;
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        // Otherwise part of such a password would be taken for the database's name, and shown.
        if rest.contains('@') {
            return Err(bad_url("has an @ after its host; percent-encode any of / ? # @ in the password"));
        }
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (credentials, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) =
            servers.split(',').map(host_and_port).collect::<Result<_>>()?;

        let mut parameters = Self(HashMap::new());
        for (name, text) in [
            ("user", user),
            ("password", password),
            ("host", &hosts.join(",")),
            ("port", &ports.join(",")),
            ("dbname", path.trim_start_matches('/')),
        ] {
            if !text.is_empty() {
                parameters.set(name, text)?;
            }
        }
        parameters.read_query(query)?;
        parameters.read_environment(environment)?;
        Ok(parameters)
    }

    /// `None` if it is unset or empty.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.text.as_str()).filter(|text| !text.is_empty())
    }

    /// The items between its commas, each `None` if it is empty.
    pub fn list<Item: FromStr>(&self, name: &str, expected: &str) -> Result<Vec<Option<Item>>> {
        let items = self.text(name).into_iter().flat_map(|text| text.split(','));
        let parse = |item: &str| item.parse().map_err(|_| self.invalid(name, expected));
        items.map(|item| (!item.is_empty()).then(|| parse(item)).transpose()).collect()
    }

    /// The meaning that `words` gives to the parameter's value; `None` if it is unset, and an error if it is
    /// not listed.
    pub fn choice<Meaning: Copy>(&self, name: &str, words: &[(&str, Meaning)]) -> Result<Option<Meaning>> {
        let Some(value) = self.0.get(name) else { return Ok(None) };
        let found = words.iter().find(|(word, _)| *word == value.text).map(|&(_, meaning)| Some(meaning));
        let words: Vec<_> = words.iter().map(|&(word, _)| word).collect();
        found.ok_or_else(|| self.invalid(name, &words.join(" or ")))
    }

    pub fn invalid(&self, name: &str, expected: &str) -> StoreError {
        let source = self.0.get(name).and_then(|value| value.variable);
        let source = source.map_or_else(|| format!("{name} in the PostgreSQL URL"), String::from);
        StoreError::BadLocation(format!("{source} is not valid: the learner takes {expected}"))
    }

    fn read_query(&mut self, query: &str) -> Result<()> {
        let mut follows_password = false;
        for pair in query.split_terminator('&') {
            let (name, text) = match pair.split_once('=') {
                // JDBC's spelling, which libpq takes too.
                Some(("ssl", "true")) => ("sslmode", "require"),
                Some(pair) => pair,
                None => return Err(bad_url("has a parameter with no =; percent-encode any & in a value")),
            };
            if let Some((.., advice)) = REFUSED.iter().find(|(refused, ..)| *refused == name) {
                return Err(unsupported(name, advice));
            }
            let Some((name, _)) = TAKEN.iter().find(|(taken, _)| *taken == name) else {
                let name = if follows_password { "after the password" } else { name };
                return Err(bad_url(&format!("has an unknown parameter ({name}); correct or remove it")));
            };
            follows_password |= *name == "password";
            self.set(name, text)?;
        }
        Ok(())
    }

    fn read_environment(&mut self, environment: impl Fn(&str) -> Option<String>) -> Result<()> {
        for (_, variable, advice) in REFUSED {
            if let Some(variable) =
                variable.filter(|name| environment(name).is_some_and(|text| !text.is_empty()))
            {
                return Err(unsupported(variable, advice));
            }
        }
        for (name, variable) in TAKEN {
            if let Some(text) = variable.and_then(&environment) {
                self.0.entry(name).or_insert(Value { text, variable });
            }
        }
        Ok(())
    }

    fn set(&mut self, name: &'static str, encoded: &str) -> Result<()> {
        let text = percent_decode_str(encoded).decode_utf8();
        let text = text.map_err(|_| bad_url(&format!("is not valid: its {name} is not UTF-8")))?;
        self.0.insert(name, Value { text: text.into(), variable: None });
        Ok(())
    }
}

fn host_and_port(server: &str) -> Result<(&str, &str)> {
    let Some(bracketed) = server.strip_prefix('[') else {
        return Ok(server.split_once(':').unwrap_or((server, "")));
    };
    let parts = bracketed.split_once("]:").or_else(|| bracketed.strip_suffix(']').map(|host| (host, "")));
    parts.ok_or_else(|| bad_url("is not valid: write an IPv6 address as [ADDRESS] or [ADDRESS]:PORT"))
}

fn bad_url(why: &str) -> StoreError {
    StoreError::BadLocation(format!("the PostgreSQL URL {why}"))
}

fn unsupported(name: &str, advice: &str) -> StoreError {
    StoreError::BadLocation(format!("the learner does not support PostgreSQL's {name}; {advice}"))
}
