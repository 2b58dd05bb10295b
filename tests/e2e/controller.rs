//! A broker that answers the requests about topics, which the embedded one does not. It holds no messages.
//!
//! It offers one version of each request, laid out as Kafka's protocol guide has it.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::wire::{framed, read_frame, serve};

const METADATA: i16 = 3;
const API_VERSIONS: i16 = 18;
const CREATE_TOPICS: i16 = 19;
const DESCRIBE_CONFIGS: i16 = 32;
const CREATE_PARTITIONS: i16 = 37;
const INCREMENTAL_ALTER_CONFIGS: i16 = 44;
const VERSIONS: [(i16, i16); 6] = [
    (METADATA, 4),
    (API_VERSIONS, 3),
    (CREATE_TOPICS, 4),
    (DESCRIBE_CONFIGS, 1),
    (CREATE_PARTITIONS, 0),
    (INCREMENTAL_ALTER_CONFIGS, 0),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Topic {
    pub partitions: i32,
    pub replicas: i16,
    pub configs: BTreeMap<String, String>,
}

pub struct Controller {
    pub address: SocketAddr,
    pub topics: Arc<Mutex<BTreeMap<String, Topic>>>,
}

impl Controller {
    pub fn start() -> Self {
        let topics = Arc::new(Mutex::default());
        let served = topics.clone();
        let address = serve(move |client| Self { address: client.local_addr()?, topics: served.clone() }.talk(client));
        Self { address, topics }
    }

    fn talk(&self, mut client: TcpStream) -> io::Result<()> {
        loop {
            let frame = read_frame(&mut client)?;
            let (mut request, mut reply) = (Request(&frame), Reply(Vec::new()));
            let (api, version, correlation, _client) = (request.i16(), request.i16(), request.i32(), request.text());
            assert!(VERSIONS.contains(&(api, version)), "request {api} came in version {version}");
            self.answer(api, &mut request, reply.i32(correlation));
            client.write_all(&framed(&reply.0))?;
        }
    }

    fn answer(&self, api: i16, request: &mut Request, reply: &mut Reply) {
        if api == API_VERSIONS {
            reply.i16(0).byte(VERSIONS.len() as u8 + 1);
            VERSIONS.iter().for_each(|(api, version)| _ = reply.i16(*api).i16(*version).i16(*version).byte(0));
            reply.i32(0).byte(0);
            return;
        }
        // Every other reply starts with its throttle time, and has an entry for each of the request's.
        reply.i32(0);
        if api == METADATA {
            reply.i32(1).i32(1).text("127.0.0.1").i32(self.address.port().into()).null().text("cluster").i32(1);
        }
        let (entries, topics) = (request.i32().max(0), &mut *self.topics.lock());
        reply.i32(entries);
        for _ in 0..entries {
            if [DESCRIBE_CONFIGS, INCREMENTAL_ALTER_CONFIGS].contains(&api) {
                assert_eq!(request.take(), [2], "the resource is a topic");
            }
            let name = request.text();
            match api {
                METADATA => describe(&name, topics.get(&name), reply),
                CREATE_TOPICS => create(name, topics, request, reply),
                CREATE_PARTITIONS => {
                    topics.get_mut(&name).unwrap().partitions = request.i32();
                    assert_eq!(request.i32(), -1, "the brokers choose the replicas");
                    reply.text(&name).i16(0).null();
                }
                DESCRIBE_CONFIGS => {
                    (0..request.i32()).for_each(|_| _ = request.text());
                    let mut configs = topics[&name].configs.clone();
                    configs.entry("retention.ms".into()).or_insert("604800000".into());
                    reply.i16(0).null().byte(2).text(&name).i32(configs.len() as i32);
                    configs
                        .iter()
                        .for_each(|(name, value)| _ = reply.text(name).text(value).byte(0).byte(1).byte(0).i32(0));
                }
                _ => {
                    for _ in 0..request.i32() {
                        let (config, operation, value) = (request.text(), request.take(), request.text());
                        assert_eq!(operation, [0], "the operation is to set");
                        topics.get_mut(&name).unwrap().configs.insert(config, value);
                    }
                    reply.i16(0).null().byte(2).text(&name);
                }
            }
        }
        if api == METADATA && entries > 0 {
            assert_eq!(request.take(), [0], "a question must not create its topic");
        }
    }
}

fn describe(name: &str, topic: Option<&Topic>, reply: &mut Reply) {
    let (unknown, forbidden) = (3, 29);
    let error = if name.starts_with("forbidden") { forbidden } else { topic.map_or(unknown, |_| 0) };
    let (partitions, replicas) = topic.map_or((0, 0), |topic| (topic.partitions, topic.replicas.into()));
    reply.i16(error).text(name).byte(0).i32(partitions);
    for partition in 0..partitions {
        reply.i16(0).i32(partition).i32(1).i32(replicas);
        (1..=replicas).for_each(|broker| _ = reply.i32(broker));
        reply.i32(1).i32(1);
    }
}

fn create(name: String, topics: &mut BTreeMap<String, Topic>, request: &mut Request, reply: &mut Reply) {
    let (partitions, replicas) = (request.i32(), request.i16());
    assert_eq!(request.i32(), 0, "the brokers choose the replicas");
    let configs = (0..request.i32()).map(|_| (request.text(), request.text())).collect();
    if replicas > 3 {
        reply.text(&name).i16(38).text("only 3 brokers are registered");
    } else {
        reply.text(&name).i16(0).null();
        // -1 asks for the default, which is 1.
        let topic = Topic { partitions: partitions.abs(), replicas: replicas.abs(), configs };
        assert!(topics.insert(name, topic).is_none(), "the topic was there already");
    }
}

struct Request<'a>(&'a [u8]);

impl Request<'_> {
    fn take<const N: usize>(&mut self) -> [u8; N] {
        self.0.split_off(..N).unwrap().try_into().unwrap()
    }

    fn i16(&mut self) -> i16 {
        i16::from_be_bytes(self.take())
    }

    fn i32(&mut self) -> i32 {
        i32::from_be_bytes(self.take())
    }

    fn text(&mut self) -> String {
        let length = self.i16().max(0) as usize;
        String::from_utf8(self.0.split_off(..length).unwrap().into()).unwrap()
    }
}

struct Reply(Vec<u8>);

impl Reply {
    fn put(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend(bytes);
        self
    }

    fn byte(&mut self, value: u8) -> &mut Self {
        self.put(&[value])
    }

    fn i16(&mut self, value: i16) -> &mut Self {
        self.put(&value.to_be_bytes())
    }

    fn i32(&mut self, value: i32) -> &mut Self {
        self.put(&value.to_be_bytes())
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.i16(text.len() as i16).put(text.as_bytes())
    }

    fn null(&mut self) -> &mut Self {
        self.i16(-1)
    }
}
