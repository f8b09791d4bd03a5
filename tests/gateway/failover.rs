//! Two sidecars and two learners on one PostgreSQL, while each part fails in turn.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::Duration;

use rustix::process::Signal;

use super::*;
use crate::postgres::behind_relay;
use crate::support::cluster::Cluster;
use crate::support::relay::{Relay, Trap};

const ROUNDS: usize = 50;

/// The place of the writer, once it has committed something from the sidecars.
#[track_caller]
fn await_progress(learners: &[&Client]) -> usize {
    let sequence = |learner: &Client| learner.get("/policy/parameters").json["sequence"].as_u64();
    let (mut first_seen, mut writer) = (None, None);
    eventually("rewards flow to a writer", || {
        writer = learners.iter().enumerate().find_map(|(place, learner)| Some((place, sequence(learner)?)));
        writer.is_some_and(|(_, sequence)| sequence > *first_seen.get_or_insert(sequence))
    });
    writer.unwrap().0
}

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn through_fifty_failures_each_reward_counts_once() {
    let cluster = Cluster::start("");
    let sandbox = Sandbox::on(cluster.url("postgres"));
    let relays = [(); 2].map(|()| Relay::to(cluster.port));
    // No outgoing connection has this address, so none takes a port while its learner is down.
    let mut learners = relays.each_ref().map(|relay| behind_relay(&sandbox, &cluster, relay, "127.0.0.2:0"));
    let urls = [[0, 1], [1, 0]].map(|order| order.map(|place| learners[place].url.as_str()).join(","));
    let sidecars = urls.map(|urls| sidecar(&urls, &["--learner-timeout-s", "2"]));

    let stop = AtomicBool::new(false);
    let traffic = |sidecar: &Client| {
        let requests = (0..200_000).take_while(|_| !stop.load(Relaxed)).inspect(|_| {
            let envelope = complete(sidecar, &decide(sidecar));
            sidecar.post("/v1/feedback", &thumbs_up("envelope", &envelope)).ok();
            sleep(Duration::from_millis(5));
        });
        requests.count() as u64
    };
    let requests: u64 = scope(|scope| {
        let gateways = sidecars.each_ref().map(|sidecar| scope.spawn(|| traffic(sidecar)));
        let stopper = StopOnDrop(&stop);
        for round in 0..ROUNDS {
            let writer = await_progress(&[&learners[0], &learners[1]]);
            let (relay, standby) = (&relays[writer], learners[1 - writer].clone());
            match round % 10 {
                0 | 5 => {
                    learners[writer].signal(Signal::KILL);
                    learners[writer].wait();
                    await_progress(&[&standby]);
                    learners[writer] = behind_relay(&sandbox, &cluster, relay, learners[writer].address());
                }
                1 => {
                    learners[writer].signal(Signal::STOP);
                    await_progress(&[&standby]);
                    learners[writer].signal(Signal::CONT);
                }
                6 => {
                    relay.set_trap("chat", Trap::FallSilent);
                    await_progress(&[&standby]);
                    relay.set_silent(false);
                }
                2 | 7 => {
                    relay.set_trap("chat", Trap::LoseReply);
                    eventually("a reply is lost", || !relay.has_trap());
                }
                3 | 8 => relay.cut(),
                4 => cluster.control(&["restart", "-m", "immediate"]),
                _ => cluster.control(&["restart", "-m", "fast"]),
            }
        }
        drop(stopper);
        gateways.into_iter().map(|gateway| gateway.join().unwrap()).sum()
    });

    sidecars.iter().for_each(|sidecar| await_delivery(sidecar));
    let delivered: f64 = sidecars.iter().map(|sidecar| metric(sidecar, "rewards_delivered")).sum();
    assert_eq!((delivered as u64, sandbox.rows() as u64), (2 * requests, 2 * requests));
    learners.into_iter().for_each(Process::kill);
    assert_eq!(sandbox.serve().pulls(), requests);
    assert!(sandbox.succeeds(&["check"]).contains(&format!("sequence {},", 2 * requests)));
}
