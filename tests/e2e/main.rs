//! The real binary, with real components, against real servers. Each test is a scenario on one host or two.

mod access;
mod alerts;
mod api;
mod applying;
mod approvals;
mod cli;
mod console;
mod dead_letters;
mod deploys;
mod doctor;
mod exactness;
mod facts;
mod formats;
mod heartbeats;
mod monitoring;
mod pace;
mod positions;
mod repair;
mod rig;
mod rollouts;
mod sandbox;
mod services;
mod starting;
mod tables;
mod triage;
mod waiting;
