//! Real etcd servers, started by the test that uses them.
