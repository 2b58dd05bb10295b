//! Makes partitions take turns while there is more to read than the lane can take.
//!
//! Kafka fills a fetch in the order of its partitions, and librdkafka goes back to the same order each time that its
//! queue has been full. Left alone, the first partitions would have every fetch for as long as their backlog lasts.

use std::{
    mem,
    time::{Duration, Instant},
};

/// What was prefetched for a partition that sits out is fetched again, so a turn is long beside that.
const TURN: Duration = Duration::from_secs(5);

/// A round ends early once the partitions that are left in it have kept the fetcher waiting this long.
const SLACK: Duration = Duration::from_millis(250);

/// Partitions are known by their index.
pub struct Turns {
    began: Instant,
    waited: Duration,
    shares: Vec<Share>,
    sitting_out: Vec<usize>,
}

#[derive(Clone)]
struct Share {
    /// In bytes.
    taken: usize,
    /// Where the partition ended when the turn began, which is not known for the first.
    goal: i64,
}

pub struct Place {
    pub is_fetching: bool,
    pub next: i64,
    /// An open transaction puts this beyond what may be read.
    pub end: i64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Change {
    SitOut(Vec<usize>),
    ComeBack(Vec<usize>),
}

impl Turns {
    pub fn new(partitions: usize) -> Self {
        let shares = vec![Share { taken: 0, goal: i64::MAX }; partitions];
        Self { began: Instant::now(), waited: Duration::ZERO, shares, sitting_out: Vec::new() }
    }

    pub fn took(&mut self, index: usize, bytes: usize) {
        self.shares[index].taken += bytes;
    }

    pub fn waited(&mut self, time: Duration) {
        self.waited += time;
    }

    /// How much longer the fetcher may wait for messages, if any partition sits out.
    pub fn patience(&self) -> Option<Duration> {
        (!self.sitting_out.is_empty()).then(|| SLACK.saturating_sub(self.waited))
    }

    pub fn is_over(&self) -> bool {
        self.patience() == Some(Duration::ZERO) || self.began.elapsed() >= TURN
    }

    /// If a partition fell short of its goal on a small share, those with large ones sit out. If none did, or the lane
    /// had room for more, the round is over.
    pub fn begin_next(&mut self, places: &[Place]) -> Change {
        let had_room = self.waited >= if self.sitting_out.is_empty() { TURN / 2 } else { SLACK };
        let fresh = places.iter().map(|place| Share { taken: 0, goal: place.end }).collect();
        let shares = mem::replace(&mut self.shares, fresh);
        (self.began, self.waited) = (Instant::now(), Duration::ZERO);

        let fetching = (0..places.len()).filter(|index| places[*index].is_fetching);
        let most = fetching.clone().map(|index| shares[index].taken).max().unwrap_or(0);
        let (large, small): (Vec<_>, Vec<_>) = fetching.partition(|index| 2 * shares[*index].taken >= most);
        let fell_short = |index: usize| places[index].next < shares[index].goal.min(places[index].end);
        if !had_room && small.into_iter().any(fell_short) {
            self.sitting_out.extend(&large);
            Change::SitOut(large)
        } else {
            Change::ComeBack(mem::take(&mut self.sitting_out))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Change::*, *};

    /// Partitions that end at these offsets. A message weighs a byte.
    fn begin(ends: &[i64]) -> (Turns, Vec<Place>) {
        let places = Vec::from_iter(ends.iter().map(|&end| Place { is_fetching: true, next: 0, end }));
        (Turns::new(places.len()), places)
    }

    fn turn((turns, places): &mut (Turns, Vec<Place>), taken: &[usize]) -> Change {
        for (index, taken) in taken.iter().enumerate() {
            turns.took(index, *taken);
            places[index].next += *taken as i64;
        }
        let change = turns.begin_next(places);
        let (SitOut(indexes) | ComeBack(indexes)) = &change;
        indexes.iter().for_each(|index| places[*index].is_fetching = matches!(change, ComeBack(_)));
        change
    }

    #[test]
    fn each_partition_with_a_backlog_has_a_full_turn_in_a_round() {
        let mut all = begin(&[1000; 3]);
        assert_eq!(turn(&mut all, &[95, 5, 0]), SitOut(vec![0]));
        assert_eq!(turn(&mut all, &[0, 95, 5]), SitOut(vec![1]));
        assert_eq!(turn(&mut all, &[0, 0, 100]), ComeBack(vec![0, 1]));
    }

    #[test]
    fn no_one_sits_out_for_partitions_that_keep_up_or_have_their_share() {
        let mut all = begin(&[1000, 1000, 3, 0]);
        assert_eq!(turn(&mut all, &[60, 40, 3, 0]), ComeBack(vec![]));
        all.1[2].end = 6;
        assert_eq!(turn(&mut all, &[60, 40, 2, 0]), ComeBack(vec![]));
    }

    #[test]
    fn no_one_sits_out_while_the_lane_keeps_up() {
        let mut all = begin(&[100, 1000]);
        all.0.waited(TURN / 2);
        assert_eq!(turn(&mut all, &[100, 0]), ComeBack(vec![]));
    }

    #[test]
    fn a_partition_that_has_nothing_to_give_ends_the_round_early() {
        let mut all = begin(&[1000, 1000, 1000]);
        assert_eq!(turn(&mut all, &[100, 0, 0]), SitOut(vec![0]));
        assert!(!all.0.is_over());
        all.0.waited(SLACK);
        assert!(all.0.is_over());
        assert_eq!(turn(&mut all, &[0, 3, 0]), ComeBack(vec![0]));
    }
}
