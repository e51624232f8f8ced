//! What the end-to-end tests share. Internal to Weft.

pub mod etcd;
