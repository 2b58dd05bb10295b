//! Reads events that a schema describes.
