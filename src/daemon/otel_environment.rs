//! The variables that make a command's OpenTelemetry SDK send us its spans.

use super::port;
use crate::sources::descendants::EXPORT_DELAY;

const HTTP_PROTOCOL: &str = "http/protobuf";
/// The usual 2,048 drops most of a burst. Some SDKs allocate the whole queue, so it has a bound.
const QUEUE_SIZE: &str = "131072";
/// JavaScript's SDK sends all its batches at once when it flushes, and drops those beyond thirty.
const BATCH_SIZE: &str = "5000";
/// Where SDKs send by default, over gRPC and over HTTP.
const USUAL_PORTS: [u16; 2] = [4317, 4318];

/// Where the command is to send.
pub(super) struct Receiver<'a> {
    /// Such as `http://127.0.0.1:9222`, with the token in its path if there is one.
    pub url: &'a str,
    pub has_usual_collector: bool,
}

pub(super) fn has_usual_collector() -> bool {
    USUAL_PORTS.into_iter().any(port::is_listened_on)
}

/// `own` gives the user's value of a variable.
pub(super) fn variables(
    receiver: &Receiver,
    own: impl Fn(&str) -> Option<String>,
) -> Vec<(&'static str, String)> {
    let own = |name| own(name).filter(|value| !value.is_empty());
    let own_protocol = own("OTEL_EXPORTER_OTLP_PROTOCOL");
    // Every protocol is served, and the user may have installed the exporter for only one.
    let traces_protocol = own("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL").or(own_protocol.clone());
    let mut variables = vec![
        // Go's gRPC exporter would take a path for a part of the host's name.
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", receiver.url.into()),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", traces_protocol.unwrap_or(HTTP_PROTOCOL.into())),
        ("OTEL_BSP_SCHEDULE_DELAY", EXPORT_DELAY.as_millis().to_string()),
    ];
    if own("OTEL_BSP_MAX_QUEUE_SIZE").is_none() {
        variables.push(("OTEL_BSP_MAX_QUEUE_SIZE", QUEUE_SIZE.into()));
        let batch_size = own("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").unwrap_or(BATCH_SIZE.into());
        variables.push(("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", batch_size));
    }
    // gRPC's exporters drop the path, and the token with it.
    if let Some((_, token)) = receiver.url.split_once("/token/") {
        let header = format!("authorization=Bearer%20{token}");
        variables.push(("OTEL_EXPORTER_OTLP_TRACES_HEADERS", header));
    }

    // .NET knows only the general variables. They also steer metrics and logs, so they are set only
    // where those have nowhere else to go.
    if own("OTEL_EXPORTER_OTLP_ENDPOINT").is_none() && !receiver.has_usual_collector {
        variables.push(("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url.into()));
        let other_endpoints =
            ["OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"];
        if own_protocol.is_none() && other_endpoints.iter().all(|name| own(name).is_none()) {
            variables.push(("OTEL_EXPORTER_OTLP_PROTOCOL", HTTP_PROTOCOL.into()));
        }
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::*;

    const URL: &str = "http://127.0.0.1:9";

    /// Gives the general endpoint, the general protocol and the protocol of traces.
    fn routing(own: &[(&str, &str)], has_usual_collector: bool) -> [Option<String>; 3] {
        let own = |wanted: &str| {
            own.iter().find(|(name, _)| wanted == format!("OTEL_EXPORTER_OTLP_{name}"))
        };
        let receiver = Receiver { url: URL, has_usual_collector };
        let set = variables(&receiver, |name| own(name).map(|&(_, value)| value.into()));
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
        assert_eq!(routing(&[], true), [None, None, http()]);
        assert_eq!(routing(&[("ENDPOINT", "http://own")], false), [None, None, http()]);
        assert_eq!(routing(&[("LOGS_ENDPOINT", "http://own")], false), [url(), None, http()]);
        assert_eq!(routing(&[("PROTOCOL", "grpc")], false), [url(), None, Some("grpc".into())]);
    }
}
