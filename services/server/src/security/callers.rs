//! Finds who is calling, and says when that caller is no longer admitted.

use std::net::SocketAddr;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderValue;
use tonic::{Code, Status};

use super::access::Access;
use super::local::User;
use super::rotating::Rotating;
use super::{Caller, Role, Scope};
use crate::api::error::status;

/// Whom a listener admits.
#[derive(Clone)]
pub enum Callers {
    Listed(Rotating<Access>),
    /// Root and the process's own user as admins, and every other user as a reader.
    Local {
        own: User,
    },
    Anyone,
}

/// What a connection shows of its other end.
pub struct Peer {
    pub address: SocketAddr,
    /// Asked for only where the callers are local.
    pub user: Option<std::io::Result<User>>,
    /// The names in its certificate, if it showed one.
    pub names: Option<Vec<String>>,
}

/// What one call shows, and the role that it needs.
#[derive(Clone)]
pub struct Claim {
    pub peer: Arc<Peer>,
    pub authorization: Option<HeaderValue>,
    pub needed: Role,
    pub admits_tenants: bool,
}

impl Callers {
    pub fn admit(&self, claim: &Claim) -> Result<Caller, Status> {
        let caller = self.identify(claim)?;
        if caller.role >= claim.needed || caller.role == Role::Tenant && claim.admits_tenants {
            return Ok(caller);
        } else if caller.role == Role::Tenant {
            let message = format!(
                "{caller} is a tenant, and this call is about more than its own partitions and ports"
            );
            return Err(status(Code::PermissionDenied, "OUT_OF_SCOPE", message));
        }
        let remedy = match (self, &claim.peer.user) {
            (Self::Local { .. }, Some(Err(error))) => format!(
                "the kernel does not say who owns this connection: {error}; on the server's machine, load the \
                 module tcp_diag or give an --access-file"
            ),
            (Self::Local { own: User::ROOT }, _) => {
                "call as root, or give the server an --access-file and send a token".to_owned()
            }
            (Self::Local { own: User(own) }, _) => {
                format!("call as root or as uid {own}, or give the server an --access-file and send a token")
            }
            _ => "send an admin's token or certificate".to_owned(),
        };
        let message = format!("{caller} is a reader, and this call needs an admin; {remedy}");
        Err(status(Code::PermissionDenied, "NEEDS_ADMIN", message))
    }

    /// The limits of a tenant whose call another worker has passed on.
    pub fn tenant(&self, name: &str) -> Result<Arc<Scope>, Status> {
        let found = if let Self::Listed(access) = self { access.get().tenant(name) } else { None };
        let message = "the master's access file lacks this tenant; give every worker the same file";
        found.ok_or_else(|| status(Code::Unauthenticated, "UNKNOWN_CALLER", message))
    }

    /// Ends, with the refusal, once the access file no longer admits the call.
    pub async fn shut_out(mut self, claim: Claim) -> Status {
        let mut first = None;
        loop {
            match self.admit(&claim) {
                Err(refusal) => return refusal,
                Ok(caller) if *first.get_or_insert_with(|| caller.scope.clone()) != caller.scope => {
                    return status(
                        Code::Unavailable,
                        "SCOPE_CHANGED",
                        "the caller's limits have changed; call again",
                    );
                }
                Ok(_) => {}
            }
            match &mut self {
                Self::Listed(access) => access.changed().await,
                Self::Local { .. } | Self::Anyone => std::future::pending().await,
            }
        }
    }

    fn identify(&self, claim: &Claim) -> Result<Caller, Status> {
        let anonymous = |role| Caller::new(format!("anonymous@{}", claim.peer.address.ip()), role);
        match (self, &claim.peer.user) {
            (Self::Listed(access), _) => listed(&access.get(), claim)
                .map_err(|cause| status(Code::Unauthenticated, "UNKNOWN_CALLER", cause)),
            (Self::Local { own }, Some(Ok(user))) => {
                let role = if [User::ROOT, *own].contains(user) { Role::Admin } else { Role::Reader };
                Ok(Caller::new(format!("uid:{}", user.0), role))
            }
            (Self::Local { .. }, _) => Ok(anonymous(Role::Reader)),
            (Self::Anyone, _) => Ok(anonymous(Role::Admin)),
        }
    }
}

fn listed(access: &Access, claim: &Claim) -> Result<Caller, &'static str> {
    // With a certificate, the bare-metal manager still sends the header, empty.
    match (claim.authorization.as_ref().filter(|header| !header.is_empty()), &claim.peer.names) {
        (Some(header), _) => by_header(access, header).ok_or("the token is not in the server's access file"),
        (None, Some(names)) => (access.by_certificate(names))
            .ok_or("none of the certificate's DNS or URI names is in the server's access file"),
        (None, None) => Err("this server admits only known callers; send a token or a client certificate"),
    }
    .cloned()
}

/// UFM's clients send `Basic` with either a name and password or a bare token.
fn by_header<'a>(access: &'a Access, header: &HeaderValue) -> Option<&'a Caller> {
    let (scheme, proof) = header.to_str().ok()?.split_once(' ')?;
    let by_token = access.by_token(proof.trim().as_bytes());
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => by_token,
        "basic" => by_token.or_else(|| {
            let pair = String::from_utf8(BASE64_STANDARD.decode(proof.trim()).ok()?).ok()?;
            let (name, password) = pair.split_once(':')?;
            access.by_token(password.as_bytes()).filter(|caller| caller.name == name)
        }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_caller_whose_user_is_unknown_is_a_reader() {
        let user = Some(Err(std::io::ErrorKind::NotFound.into()));
        let peer = Arc::new(Peer { address: ([127, 0, 0, 1], 1).into(), user, names: None });
        let admit = |needed| {
            Callers::Local { own: User::ROOT }.admit(&Claim {
                peer: peer.clone(),
                authorization: None,
                needed,
                admits_tenants: false,
            })
        };
        assert_eq!(admit(Role::Reader).unwrap().role, Role::Reader);
        assert!(admit(Role::Admin).unwrap_err().message().contains("tcp_diag"));
    }
}
