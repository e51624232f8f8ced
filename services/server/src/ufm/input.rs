//! Bodies and queries, with refusals in UFM's form.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use http::request::Parts;
use http::{StatusCode, Uri};
use serde::de::DeserializeOwned;

use super::Refusal;

pub const LARGEST_BODY_MEBIBYTES: usize = 2;

/// The parser's message may quote all that was sent.
fn wrong(cause: String) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, format!("{cause:.500}"))
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned> Query<T> {
    fn of(uri: &Uri) -> Result<Self, Refusal> {
        axum::extract::Query::try_from_uri(uri)
            .map(|query| Self(query.0))
            .map_err(|error| wrong(error.body_text()))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        Self::of(&parts.uri)
    }
}

/// JSON that says all there is to say, so the call has no query. The listener has checked its content type.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        Query::<super::Nothing>::of(request.uri())?;
        let bytes =
            Bytes::from_request(request, state).await.map_err(|rejection| match rejection.status() {
                code @ StatusCode::PAYLOAD_TOO_LARGE => Refusal(
                    code,
                    format!(
                        "the body is over the limit of {LARGEST_BODY_MEBIBYTES} MiB; send fewer GUIDs at once"
                    ),
                ),
                code => Refusal(code, rejection.body_text()),
            })?;
        Json::from_bytes(&bytes).map(|Json(body)| Self(body)).map_err(|error| wrong(error.body_text()))
    }
}
