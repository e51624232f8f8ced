//! Subnet Administration answers, joins, services and subscriptions.
