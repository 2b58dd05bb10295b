//! Finds the members of a consumer group that are not Onceward hosts.

use rdkafka::error::RDKafkaErrorCode as Code;

use crate::{
    Cluster,
    client::{Client, DEADLINE},
    native::Consumer,
    properties::Role,
};

impl Cluster {
    /// Each as its client id and address. A member is taken for one of ours if it has our `client.id`. A broker that
    /// cannot or will not describe the group has none, and one that does not answer is an error.
    pub fn strangers(&self, group: &str) -> Result<Vec<String>, String> {
        let config = self.config(Role::Reader);
        let client = Client::<Consumer>::new(self, &config)?;
        let members = client.members(group, DEADLINE);
        client.drain();
        match members {
            Ok(members) => {
                let strangers = members.into_iter().filter(|(id, _)| Some(&**id) != config.get("client.id"));
                Ok(strangers.map(|(id, host)| format!("{id} at {}", host.trim_start_matches('/'))).collect())
            }
            Err(
                code @ (Code::OperationTimedOut
                | Code::BrokerTransportFailure
                | Code::AllBrokersDown
                | Code::CoordinatorLoadInProgress
                | Code::CoordinatorNotAvailable
                | Code::NotCoordinator),
            ) => Err(client.explain(format_args!("look up the members of group {group}"), code)),
            Err(code) => {
                tracing::debug!(group, "the broker does not say who is in the group: {code}");
                Ok(Vec::new())
            }
        }
    }
}
