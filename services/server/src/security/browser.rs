//! Keeps other sites' pages out. A browser runs as its user, remembers passwords, and sends any page's requests.

use std::net::IpAddr;

use http::header::{CONTENT_TYPE, HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderValue, Request, Version};
use tonic::{Code, Status};

use super::guard::Protocol;
use crate::api::error::status;

pub struct BrowserCheck {
    pub protocol: Protocol,
    pub scheme: &'static str,
    /// The names that `Host` may give, besides addresses and `localhost`. `None` takes any.
    pub hosts: Option<Vec<String>>,
    /// Between machines, gRPC goes by many names, and no browser speaks HTTP/2 unencrypted.
    pub spares_http2: bool,
}

impl BrowserCheck {
    pub fn check<B>(&self, request: &Request<B>) -> Result<(), Status> {
        let header = |name| request.headers().get(name).map(text);
        let host = request.uri().authority().map(Authority::as_str).or(header(HOST));
        let is_spared = self.spares_http2 && request.version() == Version::HTTP_2;
        // A page can point its own name at this address, and then reads the answers too.
        if let Some(host) = host.filter(|host| !is_spared && !self.is_own(host)) {
            let message = format!(
                "{host:.300?} is not a name of this server, and may be a web page's; call it by its address, or \
                 give the server that name in --allowed-host"
            );
            return Err(status(Code::PermissionDenied, "WEB_PAGE", message));
        }
        let is_own_page =
            |origin: &str| host.is_some_and(|host| origin == format!("{}://{host}", self.scheme));
        if header(ORIGIN).is_some_and(|origin| !is_own_page(origin)) {
            let message = "a web page of another site may not call this server; send no Origin header";
            return Err(status(Code::PermissionDenied, "WEB_PAGE", message));
        }
        // A page may post a form or plain text anywhere without asking first.
        let expected = match self.protocol {
            Protocol::Grpc => "application/grpc",
            Protocol::Http => "application/json",
        };
        let is_expected = |given: &str| {
            given.split([';', '+']).next().is_some_and(|kind| kind.trim().eq_ignore_ascii_case(expected))
        };
        if !request.method().is_safe() && !header(CONTENT_TYPE).is_none_or(is_expected) {
            let message = format!("any web page could send this Content-Type; send {expected}");
            return Err(status(Code::InvalidArgument, "WEB_PAGE", message));
        }
        Ok(())
    }

    fn is_own(&self, host: &str) -> bool {
        let Some(names) = &self.hosts else { return true };
        host.parse::<Authority>().is_ok_and(|authority| {
            let host = authority.host().trim_end_matches('.');
            host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || names
                    .iter()
                    .map(String::as_str)
                    .chain(["localhost"])
                    .any(|name| name.eq_ignore_ascii_case(host))
        })
    }
}

/// A header that is not text matches nothing.
fn text(value: &HeaderValue) -> &str {
    value.to_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_pass_and_what_a_page_can_send_does_not() {
        let check = BrowserCheck {
            protocol: Protocol::Http,
            scheme: "http",
            hosts: Some(vec!["sm-1".into()]),
            spares_http2: true,
        };
        for (name, value, passes) in [
            (HOST, "127.0.0.1:7473", true),
            (HOST, "[::1]:7473", true),
            (HOST, "LocalHost.:80", true),
            (HOST, "SM-1", true),
            (HOST, "page.example:7473", false),
            (HOST, "sm-1.page.example", false),
            (HOST, "127.0.0.1.page.example", false),
            (HOST, "é", false),
            (ORIGIN, "http://localhost:7473", true),
            (ORIGIN, "http://localhost:8080", false),
            (ORIGIN, "http://page.example", false),
            (ORIGIN, "null", false),
            (CONTENT_TYPE, "Application/JSON; charset=utf-8", true),
            (CONTENT_TYPE, "text/plain; application/json", false),
            (CONTENT_TYPE, "application/x-www-form-urlencoded", false),
            (CONTENT_TYPE, "multipart/form-data", false),
        ] {
            let mut request = Request::post("/").header(HOST, "localhost:7473").body(()).unwrap();
            request.headers_mut().insert(&name, HeaderValue::from_bytes(value.as_bytes()).unwrap());
            assert_eq!(check.check(&request).is_ok(), passes, "{name}: {value}");
        }
    }
}
