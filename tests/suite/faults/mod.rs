//! Kills, faults and a cloud that misbehaves.
