//! Where a database is, and how to log in to it.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::ChannelBinding;

use super::connection::SILENCE;
use super::parameters::Parameters;
use super::password_file;
use super::tls::Tls;
use crate::StoreError;
use crate::error::Result;

const DEFAULT_PORT: u16 = 5432;
/// Where Debian and PostgreSQL's own builds put the server's socket.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// A PostgreSQL database. It never shows its password.
#[derive(Clone)]
pub struct Address(pub(super) Arc<Login>);

pub(super) struct Login {
    /// In the order in which they are tried; never empty.
    pub servers: Vec<Server>,
    pub wanted: Wanted,
    pub connect_timeout: Duration,
    pub tls: Tls,
    user: String,
    database: String,
    password: Option<String>,
    password_file: Option<PathBuf>,
    /// What is the same for every server and every attempt.
    config: Config,
}

pub(super) struct Server {
    /// A name, an address, or the folder of a socket.
    host: String,
    ip: Option<IpAddr>,
    port: u16,
}

/// What a server must be for the learner to use it. Each variant demands more than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wanted {
    Any,
    Primary,
    Writable,
}

impl FromStr for Address {
    type Err = StoreError;

    fn from_str(url: &str) -> Result<Self> {
        let environment = |name: &str| std::env::var_os(name).map(|text| text.to_string_lossy().into());
        let login = Login::new(&Parameters::read(url, environment)?, std::env::home_dir().as_deref())?;
        Ok(Self(Arc::new(login)))
    }
}

impl Login {
    fn new(parameters: &Parameters, home: Option<&Path>) -> Result<Self> {
        let user = parameters.text("user").map(String::from).or_else(|| whoami::username().ok());
        let user = user.ok_or_else(|| StoreError::BadLocation("the PostgreSQL URL needs a user".into()))?;
        let database = parameters.text("dbname").unwrap_or(&user).to_owned();
        let bindings = [
            ("disable", ChannelBinding::Disable),
            ("prefer", ChannelBinding::Prefer),
            ("require", ChannelBinding::Require),
        ];
        let mut config = Config::new();
        config
            .user(&user)
            .dbname(&database)
            .application_name(parameters.text("application_name").unwrap_or("pointsman-learner"))
            .channel_binding(
                parameters.choice("channel_binding", &bindings)?.unwrap_or(ChannelBinding::Prefer),
            );
        if let Some(options) = parameters.text("options") {
            config.options(options);
        }
        parameters.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
        let targets = [("any", Wanted::Any), ("primary", Wanted::Primary), ("read-write", Wanted::Writable)];
        let seconds = parameters.text("connect_timeout").map_or(Ok(0), str::parse::<u32>);
        let seconds = seconds.map_err(|_| parameters.invalid("connect_timeout", "whole seconds"))?;
        Ok(Self {
            servers: Server::all(parameters)?,
            wanted: parameters.choice("target_session_attrs", &targets)?.unwrap_or(Wanted::Any),
            connect_timeout: if seconds == 0 { SILENCE } else { Duration::from_secs(seconds.into()) },
            tls: Tls::new(parameters, home)?,
            password: parameters.text("password").map(String::from),
            password_file: parameters
                .text("passfile")
                .map(PathBuf::from)
                .or(home.map(|home| home.join(".pgpass"))),
            user,
            database,
            config,
        })
    }

    /// Reads the password file anew, so that a password can be rotated under a running learner.
    pub fn config(&self, server: &Server) -> Result<Config> {
        let mut config = self.config.clone();
        config.host(&server.host).port(server.port).ssl_mode(self.tls.mode(server));
        if let Some(ip) = server.ip {
            config.hostaddr(ip);
        }
        if let Some(password) = &self.password {
            config.password(password);
        } else if let Some(path) = &self.password_file {
            let host =
                if SOCKET_FOLDERS.contains(&server.host.as_str()) { "localhost" } else { &server.host };
            let wanted = [host, &server.port.to_string(), &self.database, &self.user];
            if let Some(password) = password_file::look_up(path, wanted)? {
                config.password(password);
            }
        }
        Ok(config)
    }
}

impl Server {
    pub fn is_socket(&self) -> bool {
        self.ip.is_none() && self.host.starts_with('/')
    }

    fn all(parameters: &Parameters) -> Result<Vec<Self>> {
        let hosts = parameters.list::<String>("host", "names or addresses")?;
        let ips = parameters.list::<IpAddr>("hostaddr", "IP addresses")?;
        let ports = parameters.list::<u16>("port", "numbers up to 65535")?;
        let count = hosts.len().max(ips.len()).max(1);
        if ![0, count].contains(&hosts.len()) || ![0, count].contains(&ips.len()) {
            return Err(parameters.invalid("hostaddr", "one for each host"));
        }
        if ![0, 1, count].contains(&ports.len()) {
            return Err(parameters.invalid("port", "one, or one for each host"));
        }
        let server = |at: usize| {
            let port = ports.get(at).or(ports.first()).copied().flatten().unwrap_or(DEFAULT_PORT);
            let ip = ips.get(at).copied().flatten();
            let host = hosts.get(at).cloned().flatten().or(ip.map(|ip| ip.to_string()));
            Self { host: host.unwrap_or_else(|| local_host(port).into()), ip, port }
        };
        Ok((0..count).map(server).collect())
    }
}

fn local_host(port: u16) -> &'static str {
    let has_socket = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
    SOCKET_FOLDERS.into_iter().find(has_socket).unwrap_or("localhost")
}

impl fmt::Display for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') {
            write!(formatter, "[{host}]:{port}")
        } else {
            write!(formatter, "{host}:{port}")
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let servers: Vec<_> = self.0.servers.iter().map(Server::to_string).collect();
        write!(formatter, "postgres://{}@{}/{}", self.0.user, servers.join(","), self.0.database)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(url: &str, variables: &[(&str, &str)]) -> Result<Address> {
        let environment =
            |name: &str| variables.iter().find(|(set, _)| *set == name).map(|(_, text)| text.to_string());
        Ok(Address(Arc::new(Login::new(&Parameters::read(url, environment)?, None)?)))
    }

    #[test]
    fn urls_and_variables_name_the_servers() {
        for (url, variables, shown) in [
            ("postgresql://u:secret@h/d", &[][..], "postgres://u@h:5432/d"),
            ("postgres://u%40x@a:1,[::1]:2,[::2]", &[], "postgres://u@x@a:1,[::1]:2,[::2]:5432/u@x"),
            ("postgres:///d?host=a,b&port=7&user=u", &[], "postgres://u@a:7,b:7/d"),
            ("postgres://u@%2Frun%2Fpg/d", &[], "postgres://u@/run/pg:5432/d"),
            ("postgres://u@/d?hostaddr=127.0.0.2", &[], "postgres://u@127.0.0.2:5432/d"),
            ("postgres://h", &[("PGHOST", "x"), ("PGPORT", "9"), ("PGUSER", "v")], "postgres://v@h:9/v"),
        ] {
            assert_eq!(read(url, variables).unwrap().to_string(), shown);
        }
    }

    #[test]
    fn a_password_is_taken_to_the_letter() {
        for url in ["postgres://u:a+b%2F%26@h", "postgres://u@h?password=a+b/%26"] {
            let Address(login) = read(url, &[("PGPASSWORD", "other")]).unwrap();
            assert_eq!(login.config(&login.servers[0]).unwrap().get_password(), Some(&b"a+b/&"[..]));
        }
    }

    #[test]
    fn what_cannot_be_honoured_is_named_and_no_value_is_shown() {
        for (query, variables, words) in [
            ("sslmode=secret", &[][..], "sslmode in the PostgreSQL URL is not valid"),
            ("", &[("PGSSLMODE", "verify_full")], "PGSSLMODE is not valid"),
            ("", &[("PGSSLMODE", "")], "PGSSLMODE is not valid"),
            ("", &[("PGPORT", "secret")], "PGPORT is not valid"),
            ("", &[("PGCHANNELBINDING", "required")], "PGCHANNELBINDING is not valid"),
            ("", &[("PGREQUIRESSL", "1")], "does not support PostgreSQL's PGREQUIRESSL"),
            ("sslrootcert=system&sslmode=require", &[], "only verify-full with sslrootcert=system"),
            ("gssencmode=require", &[], "gssencmode"),
            ("sslnegotiation=direct", &[], "sslnegotiation"),
            ("target_session_attrs=standby", &[], "any or primary or read-write"),
            ("connect_timeout=soon", &[], "whole seconds"),
            ("host=a,b&port=1,2,3", &[], "one for each host"),
            ("host=a,b&hostaddr=::1", &[], "one for each host"),
            ("pgbouncer=true", &[], "transaction pooler"),
            ("sslmod=secret", &[], "unknown parameter (sslmod)"),
            ("password=a&secret=b", &[], "unknown parameter (after the password)"),
            ("password=a&secret", &[], "no ="),
        ] {
            let message =
                read(&format!("postgres://u@h/d?{query}"), variables).err().expect(query).to_string();
            assert!(message.contains(words) && !message.contains("secret"), "{message}");
        }
    }
}
