//! A pipeline's consumer. It is two clients: a member of the group, and a fetcher that the lane steers.
//!
//! With one client, backpressure would have to pause partitions, which throws their prefetched data away, and every
//! rewind would be a seek that races with rebalances.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
};

use onceward_engine::{Decoder, Input, Partition, Source, Time};
use onceward_runtime::{Feed, Histogram, Log, Mailbox, Note};
use parking_lot::Mutex;
use rdkafka::consumer::Consumer as _;

use crate::{
    Cluster, Inspector,
    clerk::{Clerk, Job},
    client::Client,
    fetcher::Fetcher,
    is_name,
    member::Member,
    native::Consumer,
    properties::Role,
    queue::{Order, Queue},
    threads::Threads,
    trouble::Trouble,
};

#[derive(Clone, Debug)]
pub struct Subscription {
    pub group: String,
    pub topics: Vec<String>,
    /// Makes the member static: it keeps its partitions over a restart that is shorter than its session.
    pub instance_id: Option<String>,
}

/// Dropping it mirrors the last offsets and leaves the group, and takes three seconds at most. If the broker is away,
/// the member may stay in the background until it is back: librdkafka will not close with a commit unsent.
pub struct KafkaFeed {
    inspector: Inspector,
    queue: Arc<Queue>,
    fetcher: Arc<Client<Consumer>>,
    clerk: mpsc::Sender<Job>,
    stop: Arc<AtomicBool>,
    // Declared last, so that the fields above have let go of the clients before this closes them.
    threads: Threads,
}

impl KafkaFeed {
    pub(crate) fn start(
        cluster: &Cluster,
        subscription: Subscription,
        decoder: Option<Decoder>,
        mailbox: Mailbox,
    ) -> Result<Self, String> {
        let Subscription { group, topics, instance_id } = subscription;
        if let Some(topic) = topics.iter().find(|topic| !is_name(topic)) {
            return Err(format!(
                "{topic:?} is not a topic's name, which is up to 249 letters, digits, '.', '_' and '-'"
            ));
        }

        let mut config = cluster.config(Role::Member);
        config.set("group.id", &group).extend(instance_id.map(|id| ("group.instance.id".into(), id)));
        let member = Arc::new(Client::<Consumer>::new(cluster, &config)?);
        // librdkafka fetches only for a client that names a group. This one neither joins it nor commits.
        let fetcher = Arc::new(Client::new(cluster, cluster.config(Role::Reader).set("group.id", &group))?);
        let names = Vec::from_iter(topics.iter().map(String::as_str).collect::<BTreeSet<_>>());
        member.safe().subscribe(&names).map_err(|error| member.explain(format_args!("join group {group}"), error))?;

        let (clerk, jobs) = mpsc::channel();
        let trouble = Arc::new(Trouble::new(mailbox.clone()));
        let feed = Self {
            inspector: Inspector::sharing(member.clone()).reading_marks_by(fetcher.clone()),
            queue: Arc::new(Queue::new(mailbox.clone())),
            stop: Arc::default(),
            clerk,
            // A client closes when its last holder lets go, so the member leaves after the clerk's last commit.
            threads: Threads::new((member.clone(), fetcher.clone())),
            fetcher,
        };
        let fatal = {
            let mailbox = mailbox.clone();
            move |reason| _ = mailbox.send(Note::Fatal(reason))
        };

        let fetcher = Fetcher::new(feed.fetcher.clone(), decoder, feed.queue.clone(), trouble.clone());
        feed.threads.spawn("kafka-fetcher", fetcher, Fetcher::run, fatal.clone())?;
        let inspector = Inspector::sharing(member.clone());
        let clerk = Clerk { inspector, topics, jobs, mailbox: mailbox.clone(), trouble: trouble.clone() };
        feed.threads.spawn("kafka-clerk", clerk, Clerk::run, fatal.clone())?;
        let member = Member {
            client: member,
            group,
            is_classic: cluster.properties.is_classic(),
            mailbox,
            trouble,
            clerk: feed.clerk.clone(),
            stop: feed.stop.clone(),
            assigned: None,
        };
        feed.threads.spawn("kafka-member", member, Member::run, fatal)?;
        Ok(feed)
    }

    /// How long each chunk of messages took to poll and decode, from when its first was there.
    pub fn poll_micros(&self) -> Arc<Mutex<Histogram>> {
        self.queue.poll_micros.clone()
    }

    fn order(&self, order: Order) {
        self.queue.order(order);
        self.fetcher.wake();
    }
}

impl Feed for KafkaFeed {
    fn inspect(&mut self, partitions: &[Partition], since: Option<Time>) -> Result<Vec<Option<Log>>, String> {
        self.inspector.inspect_led(partitions, since)
    }

    fn read(&mut self, starts: Vec<(Arc<Source>, i64)>) {
        self.order(Order::Read(starts));
    }

    fn take(&mut self, most: usize, inputs: &mut VecDeque<Input>) {
        self.queue.take(most, inputs);
    }

    fn sample(&mut self) {
        _ = self.clerk.send(Job::Sample);
    }

    fn mirror(&mut self, offsets: Vec<(Partition, i64)>, metadata: &str) {
        _ = self.clerk.send(Job::Mirror(offsets, metadata.into()));
    }
}

impl Drop for KafkaFeed {
    fn drop(&mut self) {
        self.order(Order::Stop);
        _ = self.clerk.send(Job::Stop);
        self.stop.store(true, Ordering::Release);
        self.inspector.client().wake();
    }
}
