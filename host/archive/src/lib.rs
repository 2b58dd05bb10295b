//! Keeps a topic's messages in Parquet files.
