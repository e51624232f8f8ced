//! The console's files. They hold nothing of the fabric, so anyone may load them; the page then signs in to the API.

use std::borrow::Cow;
use std::sync::LazyLock;

use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{self, HeaderMap, HeaderValue};
use http::{StatusCode, Uri};
use prost::Message;
use prost_types::FileDescriptorSet;
use weft_api::v1;

/// A debug build reads them from the checkout at each request.
#[derive(rust_embed::Embed)]
#[folder = "../../console/site"]
struct Site;

/// Trusted Types make the browser refuse any text as markup, whatever the page's code does.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

/// The API's descriptors without their comments. The page encodes its calls by them.
pub static DESCRIPTORS: LazyLock<FileDescriptorSet> = LazyLock::new(|| {
    let mut set = FileDescriptorSet::decode(v1::DESCRIPTORS).expect("protoc made the descriptors");
    set.file.iter_mut().for_each(|file| file.source_code_info = None);
    set
});

pub fn file(uri: &Uri, request: &HeaderMap) -> Response {
    let name =
        Some(uri.path().trim_start_matches('/')).filter(|name| !name.is_empty()).unwrap_or("index.html");
    let mut response = match (name, Site::get(name)) {
        ("descriptors.bin", _) => DESCRIPTORS.encode_to_vec().into_response(),
        (_, Some(file)) => {
            let tag = format!("\"{}\"", BASE64_STANDARD.encode(&file.metadata.sha256_hash()[..12]));
            let is_cached = request.get(header::IF_NONE_MATCH).is_some_and(|known| *known == *tag);
            let (code, body) = match is_cached {
                true => (StatusCode::NOT_MODIFIED, Cow::default()),
                false => (StatusCode::OK, file.data),
            };
            (code, [(header::CONTENT_TYPE, media_type(name)), (header::ETAG, &tag)], body).into_response()
        }
        (_, None) => (StatusCode::NOT_FOUND, "there is no such page; the console is at /\n").into_response(),
    };
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("cache-control", "no-cache"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    }
}
