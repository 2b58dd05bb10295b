//! Services, lists and lookups against real servers.
