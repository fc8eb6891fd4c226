//! The connector for the requests that cdp-trace makes itself.

use std::{io, path::Path};

use hyper::Uri;
use hyper_rustls::{HttpsConnectorBuilder, builderstates::WantsProtocols1};
use rustls::{ClientConfig, RootCertStore, crypto::ring};

/// It is for the server of this URL. `certificates` is a PEM file of those to trust, in place of the system's.
pub(crate) fn connector(
    url: &Uri,
    certificates: Option<&Path>,
) -> io::Result<HttpsConnectorBuilder<WantsProtocols1>> {
    let mut roots = RootCertStore::empty();
    if url.scheme_str() == Some("https") {
        let found = match certificates {
            Some(file) => rustls_native_certs::load_certs_from_paths(Some(file), None),
            None => rustls_native_certs::load_native_certs(),
        };
        if let (0, _) = roots.add_parsable_certificates(found.certs) {
            return Err(io::Error::other("there is no certificate to check it against"));
        }
    }
    #[allow(deprecated, reason = "the other provider takes minutes to compile")]
    let tls = ClientConfig::builder_with_provider(ring::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let tls = tls.with_root_certificates(roots).with_no_client_auth();
    Ok(HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http())
}
