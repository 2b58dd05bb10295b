//! librdkafka's mock cluster, as a broker for demos and tests.

use std::{collections::BTreeMap, time::Duration};

use rdkafka::{ClientConfig, ClientContext, mocking::MockCluster, producer::Producer as _};

use crate::native::{Handle, Producer};

/// One broker on a loopback port, which ends when this is dropped. It keeps the last 5 MiB of each partition, in memory.
///
/// It writes transaction markers with no checksum, so a feed stops at the first one as it would at any damaged batch.
pub struct EmbeddedBroker(Handle<Producer>);

impl EmbeddedBroker {
    pub fn start() -> Result<Self, String> {
        let owner = Handle::new(ClientConfig::new().set("test.mock.num.brokers", "1"));
        let broker = Self(owner.map_err(|error| format!("cannot start the embedded broker: {error}"))?);
        broker.set_join_delay(Duration::from_millis(100));
        Ok(broker)
    }

    pub fn address(&self) -> String {
        self.mock().bootstrap_servers()
    }

    /// The properties for a [`Cluster`](crate::Cluster) on this broker. Unlike Kafka, it makes a fetch that found
    /// nothing wait its full time even if a message comes, so these keep that time short.
    pub fn properties(&self) -> BTreeMap<String, String> {
        [("bootstrap.servers".into(), self.address()), ("fetch.wait.max.ms".into(), "5".into())].into()
    }

    pub fn create_topic(&self, name: &str, partitions: i32) -> Result<(), String> {
        self.mock().create_topic(name, partitions, 1).map_err(|error| format!("cannot create topic {name}: {error}"))
    }

    /// How long a new group waits for more members. One that comes later waits for nearly a whole session.
    pub fn set_join_delay(&self, delay: Duration) {
        self.0.set_mock_join_delay(delay);
    }

    /// For staging outages, delays and errors. The broker's id is 1.
    pub fn mock(&self) -> MockCluster<'_, impl ClientContext> {
        self.0.safe().client().mock_cluster().expect("the client was made with a mock cluster")
    }
}
