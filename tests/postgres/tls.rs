//! TLS, with psql beside it: whatever that refuses, the learner refuses.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::process::Command;

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType, IsCa,
    KeyIdMethod, KeyPair, RevokedCertParams, date_time_ymd,
};

use super::{await_commit, end_sessions};
use crate::support::cluster::Cluster;
use crate::support::*;

const SERIAL: u64 = 7;

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// Writes `NAME.crt`, and `NAME.crl`, which revokes all that it issues.
    fn new(cluster: &Cluster, name: &str) -> Self {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
        let revoked = RevokedCertParams {
            serial_number: SERIAL.into(),
            revocation_time: date_time_ymd(2020, 1, 1),
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update: date_time_ymd(2020, 1, 1),
            next_update: date_time_ymd(4000, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: vec![revoked],
            key_identifier_method: KeyIdMethod::Sha256,
        };
        write(cluster, &format!("{name}.crt"), &issuer.pem());
        write(cluster, &format!("{name}.crl"), &list.signed_by(&issuer).unwrap().pem().unwrap());
        Self(issuer)
    }

    /// Writes `FILE.crt` and `FILE.key`, good for the address 127.0.0.1 and the role `postgres`.
    fn issue(&self, cluster: &Cluster, file: &str) {
        let mut parameters = CertificateParams::new(["127.0.0.1".into()]).unwrap();
        parameters.distinguished_name.push(DnType::CommonName, "postgres");
        parameters.serial_number = Some(SERIAL.into());
        let key = KeyPair::generate().unwrap();
        write(cluster, &format!("{file}.crt"), &parameters.signed_by(&key, &self.0).unwrap().pem());
        write(cluster, &format!("{file}.key"), &key.serialize_pem());
    }
}

fn write(cluster: &Cluster, name: &str, text: &str) {
    let (path, folder) = (cluster.path(name), fs::metadata(&cluster.folder).unwrap());
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    chown(&path, Some(folder.uid()), Some(folder.gid())).unwrap();
}

/// Connects with this query and these variables, from the cluster's folder. `refusal` is empty if it must succeed.
#[track_caller]
fn check(cluster: &Cluster, query: &str, variables: &str, refusal: &str) {
    let url = cluster.url(&format!("postgres?{query}"));
    let attempt = |command: &mut Command| {
        command.current_dir(&cluster.folder).env("HOME", cluster.folder.path());
        run(command.envs(variables.split_whitespace().filter_map(|pair| pair.split_once('='))))
    };
    let (code, output) = attempt(command(&["check"]).env("BANDIT_DB", &url));
    assert!(
        (code == Some(0)) == refusal.is_empty() && output.contains(refusal),
        "{query} {variables}: {output}"
    );
    // psql has trusted the system's roots only since version 16, and only when told to.
    if code == Some(0) && !variables.contains("SSL_CERT_FILE") {
        let (code, output) = attempt(cluster.client("psql").args(["-Xw", "-c", "SELECT 1", &url]));
        assert_eq!(code, Some(0), "psql refuses {query} {variables}: {output}");
    }
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn the_server_is_verified_at_least_as_strictly_as_by_psql() {
    let cluster = Cluster::start("");
    Sandbox::on(cluster.url("postgres")).serve().stop();
    Authority::new(&cluster, "ours").issue(&cluster, "data/server");
    Authority::new(&cluster, "stranger");
    fs::create_dir_all(cluster.path("home/.postgresql")).unwrap();
    fs::copy(cluster.path("stranger.crt"), cluster.path("home/.postgresql/root.crt")).unwrap();
    check(&cluster, "", "", "");
    check(&cluster, "sslmode=require", "", "does not support TLS");
    check(&cluster, "channel_binding=require", "", "channel binding");

    cluster.control(&["restart", "-o", "-c ssl=on"]);
    let other_name = "host=other.invalid&hostaddr=127.0.0.1";
    let hosted = "sslmode=require&channel_binding=require&connect_timeout=10&target_session_attrs=read-write\
        &gssencmode=disable&keepalives_idle=30&ssl_min_protocol_version=TLSv1.3";
    for (query, variables, refusal) in [
        (hosted, "", ""),
        ("sslmode=disable&channel_binding=require", "", "channel binding"),
        ("sslmode=disable&sslrootcert=missing.crt", "", ""),
        ("sslmode=require&sslrootcert=ours.crt", "", ""),
        ("sslmode=require&sslrootcert=stranger.crt", "", "UnknownIssuer"),
        ("sslmode=require", "PGSSLROOTCERT=stranger.crt", "UnknownIssuer"),
        ("sslmode=require", "HOME=home", "UnknownIssuer"),
        ("sslmode=require&sslrootcert=missing.crt", "", "cannot use sslrootcert (missing.crt)"),
        ("sslmode=require&sslrootcert=password", "", "holds nothing"),
        ("sslrootcert=stranger.crt", "", "UnknownIssuer"),
        ("", "PGSSLMODE=verify_full", "PGSSLMODE"),
        ("sslmode=verify-ca", "SSL_CERT_FILE=ours.crt", "needs sslrootcert"),
        ("sslmode=verify-ca&sslrootcert=stranger.crt", "SSL_CERT_FILE=ours.crt", "UnknownIssuer"),
        (&format!("sslmode=verify-ca&sslrootcert=ours.crt&{other_name}"), "", ""),
        (&format!("sslmode=verify-ca&sslrootcert=stranger.crt&{other_name}"), "", "UnknownIssuer"),
        (&format!("sslmode=verify-ca&sslrootcert=ours.crt&sslcrl=ours.crl&{other_name}"), "", "Revoked"),
        ("sslmode=verify-full&sslrootcert=ours.crt", "", ""),
        ("sslmode=verify-full&sslrootcert=stranger.crt", "SSL_CERT_FILE=ours.crt", "UnknownIssuer"),
        (&format!("sslmode=verify-full&sslrootcert=ours.crt&{other_name}"), "", "not valid for name"),
        ("sslmode=verify-full", "SSL_CERT_FILE=ours.crt", ""),
        ("sslrootcert=system", "SSL_CERT_FILE=ours.crt", ""),
        ("sslrootcert=system", "SSL_CERT_FILE=stranger.crt", "UnknownIssuer"),
        (&format!("sslrootcert=system&{other_name}"), "SSL_CERT_FILE=ours.crt", "not valid for name"),
    ] {
        check(&cluster, query, variables, refusal);
    }
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn certificates_on_both_sides_can_be_rotated_under_a_running_learner() {
    let cluster = Cluster::start("");
    let rotate = || {
        let authority = Authority::new(&cluster, "data/root");
        authority.issue(&cluster, "data/server");
        authority.issue(&cluster, "client");
    };
    rotate();
    write(
        &cluster,
        "data/pg_hba.conf",
        "hostssl all all 127.0.0.1/32 cert\nhostnossl all all 127.0.0.1/32 scram-sha-256",
    );
    cluster.control(&["restart", "-o", "-c ssl=on -c ssl_ca_file=root.crt"]);
    let mut sql = Sql::open(&cluster.url("postgres?sslmode=disable"));
    let sandbox = Sandbox::on(cluster.url("postgres?sslmode=verify-full"))
        .set("PGSSLROOTCERT", cluster.path("data/root.crt").display());
    sandbox.fails(&["serve"], "client certificate");
    let sandbox = sandbox.set("PGSSLCERT", cluster.path("client.crt").display());
    sandbox.fails(&["serve"], "go together");
    let sandbox = sandbox.set("PGSSLKEY", cluster.path("client.key").display());
    let learner = sandbox.serve();

    fs::set_permissions(cluster.path("client.key"), fs::Permissions::from_mode(0o644)).unwrap();
    end_sessions(&mut sql);
    eventually("the key is refused", || learner.logged(&["sslkey", "chmod 600"]) > 0);
    rotate();
    cluster.control(&["reload"]);
    await_commit(&learner, "d");
}
