//! The access file: who the callers are, how each proves it, and what each may do.

use std::fmt;
use std::sync::Arc;

use subtle::ConstantTimeEq;
use weft_fabric::text::TextError;

use super::Scope;

const SHORTEST_TOKEN: usize = 16;
const FORMS: &str =
    "write `ROLE NAME token SECRET` or `ROLE NAME certificate`, with reader, admin or tenant as ROLE";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It has a `Scope`, and may make only the calls that keep to one.
    Tenant,
    Reader,
    Admin,
}

impl Role {
    /// As the access file has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tenant => "tenant",
            Self::Reader => "reader",
            Self::Admin => "admin",
        }
    }
}

/// Who made a call. A listener puts it in the extensions of each request that needs a role.
#[derive(Clone, Debug, PartialEq)]
pub struct Caller {
    pub name: String,
    pub role: Role,
    /// A tenant's.
    pub(crate) scope: Option<Arc<Scope>>,
}

impl Caller {
    pub(super) fn new(name: String, role: Role) -> Self {
        Self { name, role, scope: None }
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.name)
    }
}

struct Entry {
    caller: Caller,
    /// Without one, the caller shows a certificate that was issued for its name.
    token: Option<String>,
}

pub struct Access(Vec<Entry>);

impl Access {
    /// No error quotes the text: any word of a wrong line may be a token.
    pub fn parse(text: &str) -> Result<Self, TextError> {
        let mut entries: Vec<Entry> = Vec::new();
        for (line, number) in text.replace("\r\n", "\n").split(['\n', '\r']).zip(1..) {
            let words: Vec<_> = line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
            if words.is_empty() {
                continue;
            }
            let entry = Entry::parse(&words).map_err(|cause| TextError::at(number, cause))?;
            if entries.iter().any(|earlier| earlier.has_the_proof_of(&entry)) {
                let cause = "an earlier line has the same token or certificate; give each caller its own";
                return Err(TextError::at(number, cause));
            }
            let differs = |earlier: &Entry| {
                earlier.caller.name == entry.caller.name && earlier.caller.scope != entry.caller.scope
            };
            if entries.iter().any(differs) {
                return Err(TextError::at(
                    number,
                    "an earlier line has this name with other limits; a tenant goes by its name",
                ));
            }
            entries.push(entry);
        }
        Ok(Self(entries))
    }

    /// A file without callers is a mistake at the start. Later it shuts the last caller out.
    pub fn check_for_callers(&self) -> Result<(), TextError> {
        if self.0.is_empty() { Err(TextError::whole(format!("names no caller; {FORMS}"))) } else { Ok(()) }
    }

    pub fn by_token(&self, token: &[u8]) -> Option<&Caller> {
        let matches = |own: &String| bool::from(own.as_bytes().ct_eq(token));
        self.0.iter().find(|entry| entry.token.as_ref().is_some_and(matches)).map(|entry| &entry.caller)
    }

    pub fn tenant(&self, name: &str) -> Option<Arc<Scope>> {
        self.0.iter().find(|entry| entry.caller.name == name)?.caller.scope.clone()
    }

    /// The first line that names the certificate decides.
    pub fn by_certificate(&self, names: &[String]) -> Option<&Caller> {
        let callers = self.0.iter().filter(|entry| entry.token.is_none()).map(|entry| &entry.caller);
        callers.into_iter().find(|caller| names.contains(&caller.name))
    }
}

impl Entry {
    fn parse(words: &[&str]) -> Result<Self, String> {
        let (role, name, token, limits) = match *words {
            [role, name, proof, ref rest @ ..] if proof.eq_ignore_ascii_case("certificate") => {
                (role, name, None, rest)
            }
            [role, name, proof, token, ref rest @ ..] if proof.eq_ignore_ascii_case("token") => {
                (role, name, Some(token), rest)
            }
            _ => return Err(format!("this is not a caller; {FORMS}")),
        };
        let role = match role.to_ascii_lowercase().as_str() {
            "tenant" => Role::Tenant,
            "reader" => Role::Reader,
            "admin" => Role::Admin,
            _ => return Err(format!("the first word is not a role; {FORMS}")),
        };
        if ![name, token.unwrap_or_default()].concat().chars().all(|c| c.is_ascii_graphic()) {
            return Err("names and tokens travel in headers; use only printable ASCII".into());
        }
        if token.is_some_and(|token| token.len() < SHORTEST_TOKEN) {
            return Err(format!(
                "the token has fewer than {SHORTEST_TOKEN} characters; make one with `openssl rand -hex 32`"
            ));
        }
        let scope = match role {
            Role::Tenant => Some(Arc::new(Scope::parse(name, limits)?)),
            _ if limits.is_empty() => None,
            _ => return Err(format!("only a tenant has limits after its proof; {FORMS}")),
        };
        Ok(Self { caller: Caller { name: name.to_owned(), role, scope }, token: token.map(str::to_owned) })
    }

    fn has_the_proof_of(&self, other: &Self) -> bool {
        self.token == other.token && (self.token.is_some() || self.caller.name == other.caller.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callers_are_found_only_by_their_own_proof() {
        let text =
            "# staff\r\n ADMIN ops Token 0123456789abcdef # rotated\r\n\r\nreader dash.example certificate";
        let access = Access::parse(text).unwrap();
        assert_eq!(access.by_token(b"0123456789abcdef").unwrap().role, Role::Admin);
        assert_eq!(access.by_certificate(&["dash.example".into()]).unwrap().role, Role::Reader);
        assert_eq!(access.by_token(b"0123456789abcde"), None);
        assert_eq!(access.by_token(b""), None);
        assert_eq!(access.by_certificate(&["ops".into()]), None);
    }

    #[test]
    fn a_wrong_line_is_named_without_its_words() {
        for wrong in [
            "secret0123456789",
            "secret0123456789 ops token 0123456789abcdef",
            "admin ops secret0123456789",
            "admin ops token secret",
            "admin ops token secret0123456789é",
            "admin twin token secret9876543210",
            "admin ops token 0123456789abcdef pkeys=0x1 ports=0x1",
            "tenant red token 0123456789abcdef pkeys=0x1",
            "tenant red token 0123456789abcdef pkeys=0x1-0x7fff ports=0x1",
            "tenant red token 0123456789abcdef pkeys=10 ports=0x1",
            "tenant red certificate secret0123456789 pkeys=0x1 ports=0x1",
            "tenant a token 0123456789abcdef pkeys=0x1 ports=0x1",
        ] {
            let error = Access::parse(&format!("reader a token secret9876543210\n{wrong}")).err().unwrap();
            assert_eq!(error.line, Some(2), "{wrong}");
            assert!(!error.cause.contains("secret"), "{error}");
        }
    }

    #[test]
    fn an_empty_file_names_no_caller() {
        assert!(Access::parse("# nobody\n").unwrap().check_for_callers().is_err());
    }
}
