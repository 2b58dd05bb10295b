//! What a host costs when nothing happens.

use std::thread::sleep;
use std::time::{Duration, Instant};

use onceward_tests::{Broker, Config, Host, Postgres, Store, plugin, unique};

use crate::contender::TRADE_STATE;
use crate::cpu;

pub struct Cost {
    pub percent_of_a_core: f64,
    pub rss: u64,
    pub connections: usize,
}

/// Watches a host for `time`, once the connections that its start needed have had as long to be let go.
pub fn cost(pipelines: usize, partitions: i32, time: Duration, postgres: &Postgres) -> Cost {
    let (broker, store) = (Broker::start().eager(), Store::on(postgres));
    let config = (0..pipelines).fold(Config::new(&broker, &store), |config, _| {
        config.pipeline(&unique("idle"), &[&broker.topic("events", partitions)], &plugin(TRADE_STATE, &[]), "")
    });
    let host = Host::start(&config);
    host.wait_until("every group", || store.count("onceward_progress") == partitions as usize * pipelines);
    sleep(time);
    let (began, before) = (Instant::now(), cpu::of_process(host.pid()));
    sleep(time);
    let percent_of_a_core = 100.0 * (cpu::of_process(host.pid()) - before) / began.elapsed().as_micros() as f64;
    let connections =
        store.count("pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'onceward%'");
    let statuses = host.get("/v1/pipelines").ok();
    assert!(statuses.as_array().is_some_and(|all| all.iter().all(|status| status["state"] == "running")), "{statuses}");
    Cost { percent_of_a_core, rss: host.rss(), connections }
}
