//! What policy asks of each port's P_Key and QoS tables.
