//! `onceward topics`

use std::path::PathBuf;

use onceward_kafka::ALTER_DEADLINE;

use super::{client::Options, consent::Consent};
use crate::{
    config::{self, Config},
    output::{count, lines, or_dash, row, table},
    problem::{Problem, Result},
    topics::{self, Plan},
};

#[derive(clap::Args)]
pub struct Topics {
    #[command(subcommand)]
    action: Option<Action>,
    #[arg(long, short, global = true, default_value = config::DEFAULT_FILE)]
    config: PathBuf,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the config's topics, with their owners and their users
    List,
    /// Show how the clusters differ from the config, and what `apply` would do
    Plan {
        /// Fail if they differ
        #[arg(long)]
        check: bool,
    },
    /// Create topics and their DLQs, add partitions and lengthen retention. It never deletes
    Apply(Consent),
    /// Print the kafka-acls.sh commands that match the access rules
    Acls {
        /// For groups whose rule names none, such as User:onceward. By default, the cluster's SASL user
        #[arg(long)]
        principal: Option<String>,
    },
}

impl Topics {
    pub fn run(self, options: &Options) -> Result<()> {
        let config = Config::load(&self.config)?;
        match self.action.unwrap_or(Action::List) {
            Action::List => options.print(topics::list(&config), |listed| {
                let rows = listed.into_iter().map(|it| {
                    let [readers, emitters] = [it.read_by, it.emitted_by].map(|names| names.join(", "));
                    let [owner, retention, archive] = [it.owner, it.retention, it.archive].map(or_dash);
                    row![it.topic, owner, or_dash(it.partitions), retention, archive, readers, emitters]
                });
                table(["TOPIC", "OWNER", "PARTITIONS", "RETENTION", "ARCHIVE", "READ BY", "EMITTED BY"], rows)
            }),
            Action::Plan { check } => {
                let plan = Plan::new(&config)?;
                let differences = plan.drift.len();
                options.print(plan, |plan| match differences {
                    0 => lines(&plan.sentences()) + "Kafka has every topic as the config does.",
                    _ => lines(&plan.sentences()) + "Nothing was changed.",
                })?;
                if check && differences > 0 {
                    let detail = format!("Kafka and the config have {}", count(differences, "difference"));
                    return Err(Problem::invalid("topics-drift", detail));
                }
                Ok(())
            }
            Action::Apply(consent) => {
                let plan = Plan::new(&config)?;
                if plan.steps().next().is_none() {
                    eprint!("{}", lines(&plan.sentences()));
                } else {
                    consent.seek(&plan.sentences(), plan.breaks_order())?;
                    eprintln!("Waiting for the broker, up to {ALTER_DEADLINE:?} for each change.");
                }
                plan.apply()?;
                options.print(plan, |plan| match (plan.steps().count(), plan.drift.len()) {
                    (made, all) if made == all => format!("Made {}.", count(made, "change")),
                    (made, all) => {
                        format!("Made {}, and left {}.", count(made, "change"), count(all - made, "difference"))
                    }
                })
            }
            Action::Acls { principal } => options.print(topics::acls(&config, principal.as_deref())?, |acls| {
                acls.iter().map(|acl| acl.command() + "\n").collect()
            }),
        }
    }
}
