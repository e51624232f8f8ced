//! The API of a running `weft`: its conventions, its protection, and the tenancy that orchestrators build on it.

mod access;
mod applying;
mod conventions;
mod exports;
mod health;
mod load;
mod local;
mod orchestrators;
mod revocation;
mod secrets;
mod support;
mod tenancy;
mod tenants;
mod tls;
mod tools;
mod ufm;
