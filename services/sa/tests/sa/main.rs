//! The SA, asked as hosts ask it.

mod access;
mod fixture;
mod groups;
mod joins;
mod linux;
mod paths;
mod properties;
mod qos;
mod records;
mod services;
mod subscriptions;
