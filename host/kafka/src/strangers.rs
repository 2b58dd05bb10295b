//! Finds the members of a consumer group that are not Onceward hosts.

use rdkafka::error::RDKafkaErrorCode as Code;

use crate::{
    Cluster,
    client::{Client, DEADLINE, is_local},
    native::Consumer,
    properties::Role,
};

impl Cluster {
    /// Each as its client id and address. A member is taken for one of ours if it has our `client.id`. A broker that
    /// cannot or will not describe the group has none, and one that does not answer is an error.
    pub fn strangers(&self, group: &str) -> Result<Vec<String>, String> {
        let config = self.config(Role::Reader);
        let client = Client::<Consumer>::new(self, &config)?;
        // A new client's first request can fail with its bootstrap connection, which it closes once it knows the brokers.
        let members = client.members(group, DEADLINE).or_else(|code| match code {
            code if is_passing(code) && code != Code::OperationTimedOut => client.members(group, DEADLINE),
            code => Err(code),
        });
        client.drain();
        match members {
            Ok(members) => {
                let strangers = members.into_iter().filter(|(id, _)| Some(&**id) != config.get("client.id"));
                Ok(strangers.map(|(id, host)| format!("{id} at {}", host.trim_start_matches('/'))).collect())
            }
            Err(code) if is_passing(code) => {
                Err(client.explain(format_args!("look up the members of group {group}"), code))
            }
            Err(code) => {
                tracing::debug!(group, "the broker does not say who is in the group: {code}");
                Ok(Vec::new())
            }
        }
    }
}

/// Whether the broker may yet say who is in the group.
fn is_passing(code: Code) -> bool {
    match code {
        Code::UnsupportedFeature | Code::BadMessage | Code::Underflow => false,
        Code::CoordinatorLoadInProgress
        | Code::CoordinatorNotAvailable
        | Code::NotCoordinator
        | Code::RequestTimedOut => true,
        code => is_local(code),
    }
}
