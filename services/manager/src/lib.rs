//! Discovery, reconciliation, traps and mastership.
