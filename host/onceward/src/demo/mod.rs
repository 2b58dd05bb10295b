//! `onceward demo`: the whole product in one process, on generated traffic whose right outcome is known.

mod check;
mod credit;
mod orders;
mod payments;
mod risk;
mod traffic;

use std::{
    fs,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use onceward_kafka::{Cluster, EmbeddedBroker};
use onceward_store::Actor;
use traffic::Traffic;

use crate::{
    api::token,
    config::{self, Config},
    host::Host,
    logs,
    problem::{Problem, Result},
    serve::Service,
    shipped,
};

const TRADE: &str = "trade-order-state";
const RISK: &str = "risk-feature-builder";
const RECONCILE: &str = "reconcile";

/// The two reconcile topics differ on purpose: a transaction's sides meet across partitions.
const TOPICS: [(&str, i32); 6] = [
    (orders::TOPIC, 12),
    ("trade-events-dlq", 1),
    (risk::TOPIC, 4),
    (risk::DECISIONS, 4),
    (payments::LEDGER, 3),
    (payments::STATEMENTS, 5),
];

#[derive(clap::Args)]
pub struct Demo {
    /// Afterwards, keep the host and some traffic running until Ctrl-C
    #[arg(long)]
    stay: bool,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        logs::start(logs::Format::Text, "error");
        let folder = tempfile::Builder::new().prefix("onceward-demo").tempdir()?;
        println!("1. Getting the three shipped plugins as WebAssembly components");
        for name in shipped::PLUGINS {
            fs::write(folder.path().join(format!("{name}.wasm")), shipped::component(name)?)?;
        }

        println!("2. Starting an embedded Kafka broker, a credit service, and Onceward on a throwaway SQLite file");
        let broker = EmbeddedBroker::start().map_err(Problem::broker)?;
        TOPICS
            .into_iter()
            .try_for_each(|(topic, partitions)| broker.create_topic(topic, partitions))
            .map_err(Problem::broker)?;
        let cluster = Cluster::new(broker.properties()).map_err(|bad| Problem::broker(bad.reason))?;
        let credit = credit::Credit::start()?;
        let token = if self.stay { token::for_host } else { |_| token::draw() };
        let mut service = Service::start(&self.config(folder.path(), &broker, &credit.url)?, token)?;
        let actor = Actor { name: "demo".into(), reason: None };
        service.host.shared.lists.add("blocked-devices", risk::BLOCKED_DEVICE, &actor)?;

        let began = Instant::now();
        let mut traffic = Traffic::new(&cluster);
        println!("3. Sending orders, browsing and bank entries, with duplicates, events out of order, and poison");
        traffic.send(10_000)?;
        wait_until("the first orders are handled", || {
            Ok(service.host.pipeline(TRADE)?.store.partitions()?.iter().any(|at| at.next_offset > Some(0)))
        })?;

        println!("4. Swapping the trade plugin under load, and making the credit service slow for a while");
        credit.slow_down_for(Duration::from_secs(2));
        let rebuilt = relabel(fs::read(folder.path().join("trade-state.wasm"))?);
        thread::scope(|scope| {
            let swap =
                scope.spawn(|| service.host.pipeline(TRADE).and_then(|it| it.deploy(&rebuilt, it.live(), &actor)));
            traffic.send(5000)?;
            swap.join().expect("a deploy does not panic")?;
            traffic.send(5000)
        })?;

        println!("5. Checking the result against a count that the traffic's generator kept by itself\n");
        let findings = check::settle(&service.host, &traffic, &cluster, &folder.path().join("onceward.db"))?;
        println!("{}", findings.table());
        println!("{}", findings.verdict(traffic.sent, began.elapsed())?);

        if self.stay {
            let url = format!("http://{}", service.address);
            println!("\nThe host stays at {url}, with a trickle of traffic.");
            println!(
                "Open the console there, and sign in with the token in {}",
                token::whereabouts(service.address.port())
            );
            println!("Try `onceward status --url {url}`, or `onceward dlq list {TRADE} --url {url}`. Ctrl-C ends it.");
            thread::spawn(move || {
                while traffic.send(20).is_ok() {
                    thread::sleep(Duration::from_millis(200));
                }
            });
            service.wait_for_signal();
        }
        service.stop();
        Ok(())
    }

    fn config(&self, folder: &Path, broker: &EmbeddedBroker, credit_url: &str) -> Result<Config> {
        // The usual port, where the other commands look, if the demo is to stay and that port is free.
        let port = if self.stay && std::net::TcpListener::bind("127.0.0.1:7700").is_ok() { 7700 } else { 0 };
        let kafka: String = broker.properties().iter().map(|(name, value)| format!("{name:?} = {value:?}\n")).collect();
        let text = format!(
            r#"
            admin.listen = "127.0.0.1:{port}"

            [kafka.default]
            {kafka}
            [pipelines.{TRADE}]
            topics = ["{}"]
            plugin = "trade-state.wasm"

            [pipelines.{RISK}]
            topics = ["{}"]
            plugin = "risk-feature.wasm"
            emit = ["{}"]
            lists = ["blocked-devices"]
            services.credit = {{ url = "{credit_url}" }}

            [pipelines.{RECONCILE}]
            topics = ["{}", "{}"]
            plugin = "reconcile.wasm"
            "#,
            orders::TOPIC,
            risk::TOPIC,
            risk::DECISIONS,
            payments::LEDGER,
            payments::STATEMENTS
        );
        Config::parse(&text, &folder.join(config::DEFAULT_FILE), &|_| None)
    }
}

/// The same rules under another digest, as a rebuild would give: the component, and then a custom section.
fn relabel(mut wasm: Vec<u8>) -> Vec<u8> {
    wasm.extend(b"\x00\x05\x04demo");
    wasm
}

/// Whether nothing is left to read, to wait for or to send.
fn is_drained(host: &Host) -> bool {
    host.statuses().iter().all(|status| status.lag == Some(0) && status.waiting.is_empty() && status.outbox.unsent == 0)
}

fn wait_until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !holds()? {
        if Instant::now() > deadline {
            return Err(failed(format!("gave up waiting until {what}")));
        }
        thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}

fn failed(cause: impl std::fmt::Display) -> Problem {
    Problem::unavailable("demo-failed", cause)
}
