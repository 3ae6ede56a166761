//! Pure functions of snapshots.
