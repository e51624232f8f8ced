//! Failures as gRPC statuses, with Google's details.

use std::collections::HashMap;
use std::fmt::Display;
use std::time::Duration;

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};
use weft_mad::printable;
use weft_manager::OperationError;

/// A status travels in headers, and may quote what the caller sent.
const LONGEST_MESSAGE: usize = 1000;
const RETRY_DELAY: Duration = Duration::from_millis(500);

fn line(message: impl Display) -> String {
    let message = printable(&message.to_string());
    let excess = message.len().saturating_sub(LONGEST_MESSAGE);
    if excess == 0 {
        return message;
    }
    // The remedy comes last.
    let head = message.floor_char_boundary(LONGEST_MESSAGE / 2);
    format!("{}...{}", &message[..head], &message[message.ceil_char_boundary(head + excess)..])
}

pub fn status(code: Code, reason: &str, message: impl Display) -> Status {
    let mut details = ErrorDetails::with_error_info(reason, "weft", HashMap::new());
    if matches!(code, Code::Unavailable | Code::ResourceExhausted) {
        details.set_retry_info(Some(RETRY_DELAY));
    }
    Status::with_error_details(code, line(message), details)
}

/// The request's `field` is wrong, whatever the state of the fabric.
pub fn invalid(field: &str, cause: impl Display) -> Status {
    let cause = line(cause);
    let mut details = ErrorDetails::with_error_info("INVALID", "weft", HashMap::new());
    details.add_bad_request_violation(field, &cause);
    Status::with_error_details(Code::InvalidArgument, cause, details)
}

pub fn failed(error: OperationError) -> Status {
    let (code, reason) = match &error {
        OperationError::NotMaster => return no_master("the master changed during the call"),
        OperationError::Invalid(_) => (Code::InvalidArgument, "INVALID"),
        OperationError::NotFound(_) => (Code::NotFound, "NOT_FOUND"),
        OperationError::AlreadyExists(_) => (Code::AlreadyExists, "ALREADY_EXISTS"),
        OperationError::Refused(_) => (Code::FailedPrecondition, "REFUSED"),
        OperationError::WouldCutOff(_) => (Code::FailedPrecondition, "WOULD_CUT_OFF"),
        OperationError::Store(_) => (Code::Unavailable, "STORE_UNAVAILABLE"),
        OperationError::Busy => (Code::ResourceExhausted, "BUSY"),
    };
    status(code, reason, error)
}

pub fn no_master(cause: impl Display) -> Status {
    status(Code::Unavailable, "NO_MASTER", format_args!("{cause}; try again, or see `weft status`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_quotation_is_cut_and_the_remedy_stays() {
        let status = invalid("name", format_args!("{} is no name; try another", "é".repeat(100_000)));
        assert!(status.message().len() < 1100);
        assert!(status.message().ends_with("is no name; try another"));
        assert_eq!(status.get_details_bad_request().unwrap().field_violations[0].field, "name");
    }
}
