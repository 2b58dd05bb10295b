//! Rate control, and the standby host.

use onceward_engine::{RatePolicy, Span};
use onceward_runtime::{Standby, StandbyPolicy};

use crate::{
    plugin::Op,
    world::{self, MINUTE, SECOND, Sim},
};

fn throttled(hosts: usize, backlog: usize, rate: RatePolicy) -> Sim {
    let sim = Sim::new(1, 6, world::policy());
    sim.world().rate = Some(rate);
    sim.world().send_fresh(backlog, Op::Skip);
    (0..hosts).for_each(|_| _ = sim.world().start_host());
    sim
}

/// The rate that the first host allows, after each of these seconds.
fn rates(sim: &Sim, seconds: usize) -> Vec<f64> {
    let rate = |_| {
        sim.run(SECOND);
        sim.world().hosts[0].status.rate.unwrap()
    };
    (0..seconds).map(rate).collect()
}

#[test]
fn the_ceiling_is_shared_by_all_hosts() {
    for hosts in 1..=4 {
        let sim = throttled(hosts, 6000, RatePolicy { max: 120, recover_in: None, min: None });
        sim.run(2 * SECOND);
        let before = sim.world().lag();
        sim.run(20 * SECOND);
        let pace = (before - sim.world().lag()) / 20;
        assert!((114..=121).contains(&pace), "{hosts} hosts take {pace} a second");
        assert_eq!(sim.world().hindrance(0), Some("rate-limited"));
    }
}

#[test]
fn the_loop_climbs_to_the_ceiling_in_small_steps_under_a_great_lag() {
    let sim = throttled(2, 25_000, RatePolicy { max: 400, recover_in: Some(Span::minutes(10)), min: Some(100) });
    let rates = rates(&sim, 20);
    assert!(rates.array_windows().all(|&[one, next]| (one..=one * 1.101).contains(&next)), "{rates:?}");
    assert!(rates[0] <= 111.0 && rates[19] == 400.0, "{rates:?}");
}

#[test]
fn the_loop_aims_to_clear_a_middling_lag_in_the_recovery_time() {
    let sim = throttled(2, 8000, RatePolicy { max: 5000, recover_in: Some(Span::seconds(100)), min: Some(20) });
    let rate = rates(&sim, 40)[39];
    let target = sim.world().lag() as f64 / 100.0;
    assert!((rate - target).abs() < target / 10.0, "{rate} is far from {target}");
}

#[test]
fn the_loop_leaves_a_small_lag_alone() {
    let sim = throttled(1, 900, RatePolicy { max: 5000, recover_in: Some(Span::seconds(1)), min: Some(20) });
    assert_eq!(rates(&sim, 10), [20.0; 10]);
}

#[test]
fn the_loop_backs_off_when_handling_slows() {
    let sim = throttled(1, 25_000, RatePolicy { max: 200, recover_in: Some(Span::minutes(1)), min: Some(50) });
    sim.world().weather.handler_micros = 100;
    assert_eq!(rates(&sim, 20)[19], 200.0);
    sim.world().weather.handler_micros = 2000;
    assert!(rates(&sim, 10)[9] < 100.0);
    sim.world().weather.handler_micros = 100;
    assert_eq!(rates(&sim, 20)[19], 200.0);
}

#[test]
fn a_standby_does_not_flap_with_a_lag_that_does() {
    let mut standby = Standby::new(StandbyPolicy { lag: 10_000, calm_for: Span::minutes(5) });
    let mut needed = |lag, minute| standby.is_needed(lag, minute * MINUTE);
    assert!(!needed(10_000, 0));
    assert!(needed(10_001, 1));
    // Its own help brings the lag down, and now and then to nothing.
    assert!((2..=60).all(|minute| needed(if minute % 4 == 0 { 2000 } else { 0 }, minute)));
    assert!(needed(900, 64));
    assert!(!needed(900, 65));
    assert!(!needed(9000, 66));
}
