//! MAD I/O: paced transactions, the write gate, the agent and libibumad.
