//! Cluster state in etcd or an embedded file.
