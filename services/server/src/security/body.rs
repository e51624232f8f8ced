//! The request or the reply of an admitted call. It is charged to its connection, and ends if its caller is shut out.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::{Body, Bytes};
use futures::FutureExt;
use futures::future::BoxFuture;
use http_body::{Frame, SizeHint};
use tonic::Status;

use super::guard::Protocol;
use super::seats::Call;

#[derive(Clone, Copy)]
pub enum Side {
    /// A request that is gathered whole before it is answered.
    Request,
    /// An admin's request, which may be the endless stream to an agent.
    TrustedRequest,
    Reply(Protocol),
}

pub struct Watched {
    body: Body,
    side: Side,
    call: Arc<Call>,
    /// `None` once it has ended the body.
    shut_out: Option<BoxFuture<'static, Status>>,
}

impl Watched {
    pub fn wrap(body: Body, side: Side, call: Arc<Call>, shut_out: BoxFuture<'static, Status>) -> Body {
        Body::new(Self { body, side, call, shut_out: Some(shut_out) })
    }

    fn last_frame(&self, refusal: Status) -> Result<Frame<Bytes>, axum::Error> {
        match self.side {
            Side::Reply(Protocol::Grpc) => {
                Ok(Frame::trailers(refusal.into_http::<()>().into_parts().0.headers))
            }
            _ => Err(axum::Error::new(refusal)),
        }
    }

    fn charged(&self, data: Bytes) -> Bytes {
        match self.side {
            Side::Reply(_) => return Bytes::from_owner(self.call.charge_reply(data)),
            Side::Request => self.call.charge_request(data.len()),
            Side::TrustedRequest => {}
        }
        data
    }
}

impl http_body::Body for Watched {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let Some(shut_out) = &mut self.shut_out else { return Poll::Ready(None) };
        if let Poll::Ready(refusal) = shut_out.poll_unpin(context) {
            self.shut_out = None;
            return Poll::Ready(Some(self.last_frame(refusal)));
        }
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        Poll::Ready(frame.map(|frame| Ok(frame?.map_data(|data| self.charged(data)))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
