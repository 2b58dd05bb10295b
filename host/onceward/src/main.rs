//! The `onceward` command: the service, and the tools around it.

mod api;
mod cli;
mod config;
mod demo;
mod dev;
mod doctor;
mod host;
mod logs;
#[cfg(test)]
mod manual;
mod moving;
mod output;
mod problem;
mod rehearsal;
mod serve;
mod shipped;
mod text;
mod topics;

use std::process::ExitCode;

use clap::Parser;

/// Events are allocated on one thread and freed on another, which the system's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match cli::Cli::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as with `| head`.
        Err(problem) if problem.code == problem::BROKEN_PIPE => ExitCode::SUCCESS,
        Err(problem) => {
            logs::last_words(&problem);
            if problem.code == problem::AWAITING_APPROVAL { ExitCode::from(3) } else { ExitCode::FAILURE }
        }
    }
}
