//! The Kafka adapter against librdkafka's mock cluster, over TCP.

mod group;
mod offsets;
mod properties;
mod proxy;
mod publishing;
mod reading;
mod rig;
mod security;
