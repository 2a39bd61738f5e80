//! Checks that several connectors' settings need.

use std::path::Path;

use tidings_core::invalid::Invalid;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

/// Further certificate authorities to trust.
pub struct CaFile {
    pub pem: String,
    pub certificates: Vec<CertificateDer<'static>>,
}

impl CaFile {
    pub fn read(file: &Path) -> Result<Self, Invalid> {
        let invalid = |problem: &dyn std::fmt::Display| {
            Invalid::new("ca_file", format!("{}: {problem}", file.display()))
        };
        let pem = std::fs::read_to_string(file).map_err(|error| invalid(&error))?;
        let certificates =
            CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
        match certificates.map_err(|error| invalid(&error))? {
            certificates if certificates.is_empty() => Err(invalid(&"holds no PEM certificate")),
            certificates => Ok(Self { pem, certificates }),
        }
    }
}

/// Refuses a URL whose password breaks off early. The rest of it would pass for a host, and show in
/// errors.
pub fn check_login(url: &str) -> Result<(), Invalid> {
    let after_scheme = url.split_once("://").map_or(url, |(_, rest)| rest);
    match after_scheme.split_once(['/', '?', '#']) {
        Some((_, rest)) if rest.contains('@') => Err(Invalid::new(
            "url",
            "percent-encode each of `/?#@` in the password, and any `@` after the host as %40",
        )),
        _ => Ok(()),
    }
}
