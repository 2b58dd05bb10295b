//! Asks before a change is made.

use std::io::{self, IsTerminal};

use crate::{
    output::lines,
    problem::{Problem, Result},
};

#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask. With no terminal to ask at, a one-way step needs this
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    /// Shows the changes, and asks if there is someone to ask. It keeps to stderr, since stdout may be JSON.
    pub fn seek(&self, changes: &[String], one_way: bool) -> Result<()> {
        eprint!("{}", lines(changes));
        if self.yes || !(one_way || io::stdin().is_terminal()) {
            return Ok(());
        } else if !io::stdin().is_terminal() {
            let problem = Problem::invalid("not-confirmed", "this step is one-way; nothing was changed");
            return Err(problem.fix("add --yes to take it"));
        }
        eprint!("Go on? [y/N] ");
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        match &*answer.trim().to_lowercase() {
            "y" | "yes" => Ok(()),
            _ => Err(Problem::invalid("not-confirmed", "nothing was changed")),
        }
    }
}
