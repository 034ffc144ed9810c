//! A simulated OpenStack, reached over loopback HTTP.
