//! Where traces and metrics go: to `--otlp-endpoint`, or to where OpenTelemetry's standard variables say.

use tonic::transport::{Certificate, ClientTlsConfig, Identity};

/// The parser of a collector's URL.
pub(super) fn url(text: &str) -> Result<String, &'static str> {
    let uri = text.parse::<tonic::transport::Uri>().ok();
    uri.filter(|uri| {
        matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some_and(|host| !host.is_empty())
    })
    .map(|_| text.to_owned())
    .ok_or("expected a URL like http://127.0.0.1:4317 or https://collector:4317")
}

/// For an https collector. Without an authority in the standard variables, those of the machine are trusted.
pub(super) fn tls(signal: &str) -> Result<ClientTlsConfig, String> {
    let read = |name: &str| {
        let names = [format!("OTEL_EXPORTER_OTLP_{signal}_{name}"), format!("OTEL_EXPORTER_OTLP_{name}")];
        let given =
            names.iter().find_map(|name| Some((name, std::env::var_os(name).filter(|it| !it.is_empty())?)));
        given
            .map(|(name, path)| {
                std::fs::read(path).map_err(|error| format!("{name} cannot be read: {error}"))
            })
            .transpose()
    };
    let tls = match read("CERTIFICATE")? {
        Some(authority) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    match (read("CLIENT_CERTIFICATE")?, read("CLIENT_KEY")?) {
        (Some(certificate), Some(key)) => Ok(tls.identity(Identity::from_pem(certificate, key))),
        (None, None) => Ok(tls),
        _ => {
            Err("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY go together"
                .to_owned())
        }
    }
}

/// The collector of `signal`, which is `TRACES` or `METRICS`. An error says why the variables cannot be followed.
pub(super) fn from_environment(
    signal: &str,
    environment: impl Fn(&str) -> Option<String>,
) -> Result<Option<String>, String> {
    let get = |name: String| {
        let value = environment(&name)?.trim().to_owned();
        (!value.is_empty()).then_some((name, value))
    };
    let says =
        |name: String, word: &str| get(name).is_some_and(|(_, value)| value.eq_ignore_ascii_case(word));
    let setting = |name| {
        get(format!("OTEL_EXPORTER_OTLP_{signal}_{name}"))
            .or_else(|| get(format!("OTEL_EXPORTER_OTLP_{name}")))
    };

    let is_off =
        says("OTEL_SDK_DISABLED".to_owned(), "true") || says(format!("OTEL_{signal}_EXPORTER"), "none");
    let Some((name, endpoint)) = setting("ENDPOINT").filter(|_| !is_off) else { return Ok(None) };
    if let Some((name, protocol)) =
        setting("PROTOCOL").filter(|(_, value)| !value.eq_ignore_ascii_case("grpc"))
    {
        return Err(format!("{name} is {protocol:?}, and Weft speaks only grpc"));
    }
    url(&endpoint).map(Some).map_err(|cause| format!("{name} cannot be used: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_variables_choose_the_collector_or_say_why_there_is_none() {
        for (name, value, expected) in [
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", Ok(Some("http://all:4317"))),
            ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://own:4317", Ok(Some("http://own:4317"))),
            ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "", Ok(Some("http://all:4317"))),
            ("OTEL_METRICS_EXPORTER", "none", Ok(Some("http://all:4317"))),
            ("OTEL_TRACES_EXPORTER", "none", Ok(None)),
            ("OTEL_SDK_DISABLED", "TRUE", Ok(None)),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf", Err(true)),
            ("OTEL_EXPORTER_OTLP_ENDPOINT", "https://all:4317", Ok(Some("https://all:4317"))),
            ("OTEL_EXPORTER_OTLP_ENDPOINT", "all:4317", Err(true)),
        ] {
            let variables = [(name, value), ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://all:4317")];
            let found = from_environment("TRACES", |wanted| {
                variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.to_string())
            });
            let found = found.as_ref().map(Option::as_deref).map_err(|cause| cause.starts_with(name));
            assert_eq!(found, expected, "{name}={value}");
        }
        assert_eq!(from_environment("TRACES", |_| None), Ok(None));
    }
}
