//! libpq's rules for TLS. Wherever this differs from libpq, it is stricter.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    SupportedProtocolVersion,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::Server;
use super::parameters::Parameters;
use crate::StoreError;
use crate::error::Result;

static ONLY_TLS13: &[&SupportedProtocolVersion] = &[&rustls::version::TLS13];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Prefer),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];

pub struct Tls {
    mode: Mode,
    /// `None` for the system's.
    roots: Option<PemFile>,
    revocations: PemFile,
    certificate: PemFile,
    key: PemFile,
    versions: &'static [&'static SupportedProtocolVersion],
    sends_name: bool,
}

/// A PEM file. If its parameter names one, that must exist. Otherwise the default in `~/.postgresql` is used
/// if it exists.
struct PemFile {
    parameter: &'static str,
    named: Option<PathBuf>,
    default: Option<PathBuf>,
}

impl Tls {
    pub fn new(parameters: &Parameters, home: Option<&Path>) -> Result<Self> {
        let file = |parameter, name| PemFile {
            parameter,
            named: parameters.text(parameter).map(PathBuf::from),
            default: home.map(|home| home.join(".postgresql").join(name)),
        };
        let trusts_system = parameters.text("sslrootcert") == Some("system");
        let mode = parameters.choice("sslmode", &MODES)?;
        if trusts_system && mode.is_some_and(|mode| mode != Mode::VerifyFull) {
            return Err(parameters.invalid("sslmode", "only verify-full with sslrootcert=system"));
        }
        parameters.choice("sslnegotiation", &[("postgres", ())])?;
        let floors = [("TLSv1.2", rustls::ALL_VERSIONS), ("TLSv1.3", ONLY_TLS13)];
        Ok(Self {
            mode: mode.unwrap_or(if trusts_system { Mode::VerifyFull } else { Mode::Prefer }),
            roots: (!trusts_system).then(|| file("sslrootcert", "root.crt")),
            revocations: file("sslcrl", "root.crl"),
            certificate: file("sslcert", "postgresql.crt"),
            key: file("sslkey", "postgresql.key"),
            versions: parameters.choice("ssl_min_protocol_version", &floors)?.unwrap_or(rustls::ALL_VERSIONS),
            sends_name: parameters.choice("sslsni", &[("0", false), ("1", true)])?.unwrap_or(true),
        })
    }

    pub fn mode(&self, server: &Server) -> SslMode {
        match self.mode {
            _ if server.is_socket() => SslMode::Disable,
            Mode::Disable => SslMode::Disable,
            Mode::Prefer => SslMode::Prefer,
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => SslMode::Require,
        }
    }

    /// Reads every file anew, so that certificates can be rotated under a running learner.
    pub fn connector(&self, server: &Server) -> Result<MakeRustlsConnect> {
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but it is the one library built"
        )]
        let provider = Arc::new(ring::default_provider());
        let is_used = self.mode(server) != SslMode::Disable;
        let verifier = Verifier {
            authorities: if is_used { self.authorities(&provider)? } else { None },
            checks_name: self.mode == Mode::VerifyFull,
            provider: provider.clone(),
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(self.versions)
            .expect("ring has ciphers for both versions")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = if is_used && (self.certificate.path().is_some() || self.key.named.is_some()) {
            let (chain, key) = (self.certificate.read()?, self.private_key()?);
            builder.with_client_auth_cert(chain, key).map_err(|error| self.key.unusable(error))?
        } else {
            builder.with_no_client_auth()
        };
        config.enable_sni = self.sends_name;
        Ok(MakeRustlsConnect::new(config))
    }

    /// The verifier of the server's chain, if there is one. A file of roots replaces the system's, and is
    /// enforced in every mode.
    fn authorities(&self, provider: &Arc<CryptoProvider>) -> Result<Option<Arc<WebPkiServerVerifier>>> {
        let mut roots = RootCertStore::empty();
        match (self.roots.as_ref().filter(|file| file.path().is_some()), self.mode) {
            (Some(file), _) => {
                for root in file.read()? {
                    roots.add(root).map_err(|error| file.unusable(error))?;
                }
            }
            (None, Mode::VerifyFull) => {
                roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            }
            // The system's roots would prove nothing without a check of the name: anyone can get a public
            // certificate.
            (None, Mode::VerifyCa) => {
                return Err(StoreError::BadLocation("sslmode=verify-ca needs sslrootcert=FILE".into()));
            }
            (None, _) => return Ok(None),
        }
        if roots.is_empty() {
            return Err(StoreError::BadLocation(
                "the system has no root certificates; set sslrootcert=FILE".into(),
            ));
        }
        let revoked = if self.revocations.path().is_some() { self.revocations.read()? } else { Vec::new() };
        let builder = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
        let built = builder.with_crls(revoked).enforce_revocation_expiration().build();
        built.map(Some).map_err(|error| self.revocations.unusable(error))
    }

    fn private_key(&self) -> Result<PrivateKeyDer<'static>> {
        let key = self.key.read()?.swap_remove(0);
        #[cfg(unix)]
        if let Some(found) = self.key.path().and_then(|path| path.metadata().ok()) {
            use std::os::unix::fs::MetadataExt;
            // Root may share a key with a group, as mounted secrets do.
            if found.mode() & if found.uid() == 0 { 0o037 } else { 0o077 } != 0 {
                return Err(self.key.unusable("others have access to it; chmod 600 it"));
            }
        }
        Ok(key)
    }
}

impl PemFile {
    fn path(&self) -> Option<&Path> {
        self.named.as_deref().or(self.default.as_deref().filter(|path| path.exists()))
    }

    /// Reads the file's PEM items of this kind, and fails if there are none.
    fn read<Item: PemObject>(&self) -> Result<Vec<Item>> {
        let path = self.path().ok_or_else(|| self.unusable("sslcert and sslkey go together"))?;
        let items = Item::pem_file_iter(path).and_then(Iterator::collect::<std::result::Result<Vec<_>, _>>);
        let items = items.map_err(|error| self.unusable(error))?;
        if items.is_empty() {
            return Err(self.unusable("it holds nothing of that kind in unencrypted PEM"));
        }
        Ok(items)
    }

    fn unusable(&self, why: impl std::fmt::Display) -> StoreError {
        let path = self.path().map_or("unset".into(), Path::to_string_lossy);
        StoreError::BadLocation(format!("cannot use {} ({path}): {why}", self.parameter))
    }
}

#[derive(Debug)]
struct Verifier {
    /// `None` takes any certificate, as `prefer` and `require` do when they have no roots.
    authorities: Option<Arc<WebPkiServerVerifier>>,
    checks_name: bool,
    provider: Arc<CryptoProvider>,
}

type TlsResult<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> TlsResult<ServerCertVerified> {
        let Some(authorities) = &self.authorities else { return Ok(ServerCertVerified::assertion()) };
        match authorities.verify_server_cert(certificate, intermediates, name, ocsp_response, now) {
            // The name is checked last, so the chain has passed.
            Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if !self.checks_name => Ok(ServerCertVerified::assertion()),
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> TlsResult<HandshakeSignatureValid> {
        verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> TlsResult<HandshakeSignatureValid> {
        verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
