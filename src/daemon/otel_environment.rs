//! The variables that make a command's OpenTelemetry SDK send us its spans, and what they said before.

use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;

use super::holders;
use crate::{os::tcp::is_loopback_host, server::OwnEndpoint, sources::descendants::EXPORT_DELAY};

const HTTP_PROTOCOL: &str = "http/protobuf";
/// The usual 2,048 drops most of a burst. Some SDKs allocate the whole queue, so it has a bound.
const QUEUE_SIZE: &str = "131072";
/// Where SDKs send by default.
const USUAL_GRPC_PORT: u16 = 4317;
const USUAL_HTTP_PORT: u16 = 4318;

/// Why we cannot stand between a command and its own endpoint.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Unreachable {
    #[error("it is no HTTP or HTTPS URL")]
    NotUrl,
    #[error("it takes a client certificate")]
    ClientCertificate,
    #[error("it is behind a proxy")]
    Proxy,
}

/// The user's settings for OpenTelemetry.
pub(super) struct OtelEnvironment<F> {
    pub variable: F,
    pub has_usual_collector: bool,
}

pub(super) fn has_usual_collector() -> bool {
    [USUAL_GRPC_PORT, USUAL_HTTP_PORT].into_iter().any(holders::is_listened_on)
}

impl<F: Fn(&str) -> Option<String>> OtelEnvironment<F> {
    fn get(&self, name: &str) -> Option<String> {
        (self.variable)(name).filter(|value| !value.is_empty())
    }

    /// An exporter's setting, which one for traces alone overrides.
    fn for_traces(&self, setting: &str) -> Option<String> {
        let own = self.get(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"));
        own.or_else(|| self.get(&format!("OTEL_EXPORTER_OTLP_{setting}")))
    }

    /// Where the spans would go without us, if anywhere.
    pub fn own_endpoint(&self, proxies: &Matcher) -> Result<Option<OwnEndpoint>, Unreachable> {
        let (http, grpc) = match self.for_traces("ENDPOINT") {
            Some(url) if self.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").is_some() => {
                (url.clone(), url)
            }
            Some(url) => (format!("{}/v1/traces", url.trim_end_matches('/')), url),
            None if self.has_usual_collector => (
                format!("http://localhost:{USUAL_HTTP_PORT}/v1/traces"),
                format!("http://localhost:{USUAL_GRPC_PORT}"),
            ),
            None => return Ok(None),
        };
        let (http, grpc) = (self.parse(&http)?, self.parse(&grpc)?);
        if self.for_traces("CLIENT_CERTIFICATE").is_some() {
            return Err(Unreachable::ClientCertificate);
        }
        let is_local = http.host().is_some_and(is_loopback_host);
        if !is_local && proxies.intercept(&http).is_some() {
            return Err(Unreachable::Proxy);
        }
        Ok(Some(OwnEndpoint {
            http,
            grpc,
            certificates: self.for_traces("CERTIFICATE").map(Into::into),
        }))
    }

    /// gRPC's exporters also take a bare host.
    fn parse(&self, url: &str) -> Result<Uri, Unreachable> {
        let is_insecure =
            self.for_traces("INSECURE").is_some_and(|it| it.eq_ignore_ascii_case("true"));
        let scheme = match url {
            _ if url.contains("://") => "",
            _ if is_insecure => "http://",
            _ => "https://",
        };
        let uri = format!("{scheme}{url}").parse::<Uri>().ok();
        uri.filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")))
            .ok_or(Unreachable::NotUrl)
    }

    /// What to set so that the spans go to `url`, such as `http://127.0.0.1:9222`.
    pub fn variables(&self, url: &str) -> Vec<(&'static str, String)> {
        let mut variables = vec![
            // Go's and Java's gRPC exporters refuse a URL with a path.
            ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", url.into()),
            ("OTEL_BSP_SCHEDULE_DELAY", EXPORT_DELAY.as_millis().to_string()),
        ];
        // The size of a batch is left alone, since Python and .NET refuse to start if it exceeds a
        // queue's size that is in the program's code.
        if self.get("OTEL_BSP_MAX_QUEUE_SIZE").is_none() {
            variables.push(("OTEL_BSP_MAX_QUEUE_SIZE", QUEUE_SIZE.into()));
        }
        // An endpoint of the user's expects the protocol that the SDK would choose by itself.
        if self.for_traces("ENDPOINT").is_some() || self.has_usual_collector {
            return variables;
        }
        // Every protocol is served, and the user may have installed the exporter for only one.
        let protocol = self.for_traces("PROTOCOL").unwrap_or(HTTP_PROTOCOL.into());
        variables.push(("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", protocol));
        // .NET knows only the general variables. They also steer metrics and logs, so they are set only
        // where those have nowhere else to go.
        variables.push(("OTEL_EXPORTER_OTLP_ENDPOINT", url.into()));
        let others = ["PROTOCOL", "METRICS_ENDPOINT", "LOGS_ENDPOINT"];
        if others.iter().all(|name| self.get(&format!("OTEL_EXPORTER_OTLP_{name}")).is_none()) {
            variables.push(("OTEL_EXPORTER_OTLP_PROTOCOL", HTTP_PROTOCOL.into()));
        }
        variables
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const URL: &str = "http://127.0.0.1:9";

    fn environment(
        own: &[(&str, &str)],
        has_usual_collector: bool,
    ) -> OtelEnvironment<impl Fn(&str) -> Option<String>> {
        let variable = move |wanted: &str| {
            let found = own.iter().find(|(name, _)| wanted == format!("OTEL_EXPORTER_OTLP_{name}"));
            found.map(|&(_, value)| value.into())
        };
        OtelEnvironment { variable, has_usual_collector }
    }

    /// Gives the general endpoint, the general protocol and the protocol of traces.
    fn routing(own: &[(&str, &str)], has_usual_collector: bool) -> [Option<String>; 3] {
        let set = environment(own, has_usual_collector).variables(URL);
        ["ENDPOINT", "PROTOCOL", "TRACES_PROTOCOL"].map(|wanted| {
            let found =
                set.iter().find(|(name, _)| *name == format!("OTEL_EXPORTER_OTLP_{wanted}"));
            found.map(|(_, value)| value.clone())
        })
    }

    #[test]
    fn metrics_and_logs_keep_any_way_that_they_have() {
        let url = || Some(URL.to_owned());
        let http = || Some(HTTP_PROTOCOL.to_owned());
        assert_eq!(routing(&[], false), [url(), http(), http()]);
        assert_eq!(routing(&[], true), [None, None, None]);
        assert_eq!(routing(&[("ENDPOINT", "http://own")], false), [None, None, None]);
        assert_eq!(routing(&[("LOGS_ENDPOINT", "http://own")], false), [url(), None, http()]);
        assert_eq!(routing(&[("PROTOCOL", "grpc")], false), [url(), None, Some("grpc".into())]);
    }

    #[test]
    fn the_users_endpoint_is_read_as_an_sdk_reads_it() {
        let proxies = Matcher::builder().https("http://proxy.test").no("own.test").build();
        let http_url = |own: &[_], has_usual_collector| {
            let endpoint = environment(own, has_usual_collector).own_endpoint(&proxies)?;
            Ok(endpoint.map(|endpoint| endpoint.http.to_string()).unwrap_or_default())
        };
        let general = ("ENDPOINT", "https://own.test/otlp/");
        for (own, expected) in [
            (&[][..], Ok("")),
            (&[general], Ok("https://own.test/otlp/v1/traces")),
            (&[general, ("TRACES_ENDPOINT", "http://own.test/t")], Ok("http://own.test/t")),
            (&[("TRACES_ENDPOINT", "own.test:1"), ("INSECURE", "true")], Ok("http://own.test:1/")),
            (&[("ENDPOINT", "unix:///run/otel")], Err(Unreachable::NotUrl)),
            (&[("ENDPOINT", "https://far.test")], Err(Unreachable::Proxy)),
            (&[general, ("CLIENT_CERTIFICATE", "a.pem")], Err(Unreachable::ClientCertificate)),
        ] {
            assert_eq!(http_url(own, false), expected.map(String::from), "{own:?}");
        }
        assert_eq!(http_url(&[], true).unwrap(), "http://localhost:4318/v1/traces");
    }
}
