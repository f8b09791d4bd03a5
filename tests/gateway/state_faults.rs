//! The state folder on a disk that fills, fails or loses power.

use std::fs;

use super::front::Front;
use super::state::{sidecar_at, state_files};
use super::*;
use crate::support::faults::{DISK_FULL, FOR_GOOD, IO_ERROR};

fn try_request(sidecar: &Client) -> bool {
    let reply = sidecar.post("/v1/completion", &json!({"ticket": decide(sidecar)["ticket"]}));
    reply.status == 202 || !reply.refused(503, "overloaded").contains("state folder")
}

/// Starts a sidecar and a learner, and returns the pulls once nothing waits.
fn deliver_what_is_left(home: &Sandbox, front: &Front) -> u64 {
    let sandbox = Sandbox::new();
    let (learner, sidecar) = (sandbox.serve(), sidecar_at(home, &front.url, &[]));
    front.lead_to(&learner);
    await_delivery(&sidecar);
    front.lead_nowhere();
    learner.pulls()
}

#[test]
fn a_failing_disk_refuses_rewards_until_it_mends_and_loses_none_that_got_202() {
    for error in [DISK_FULL, IO_ERROR] {
        let ((home, faults), front) = (Sandbox::sqlite().with_faults(), Front::new());
        let sidecar = sidecar_at(&home, &front.url, &[]);
        traffic(&sidecar, 10);
        faults.fail(0, FOR_GOOD, error);
        assert!((0..5).all(|_| !try_request(&sidecar)));
        assert!(sidecar.get("/readyz").refused(503, "overloaded").contains("os error"));
        assert_eq!((dropped(&sidecar, "state_unwritable"), metric(&sidecar, "state_durable")), (5, 0.0));

        faults.heal();
        eventually("it can write again", || metric(&sidecar, "state_durable") == 1.0);
        traffic(&sidecar, 10);
        sidecar.kill();
        assert_eq!(deliver_what_is_left(&home, &front), 20);
    }
}

#[test]
fn a_start_on_a_full_disk_delivers_what_was_left() {
    let ((home, faults), front) = (Sandbox::sqlite().with_faults(), Front::new());
    traffic(&sidecar_at(&home, &front.url, &[]), 10);
    faults.fail(0, FOR_GOOD, DISK_FULL);
    assert_eq!(deliver_what_is_left(&home, &front), 10);
}

#[test]
fn rewards_are_synced_unasked_and_written_again_after_a_failed_sync() {
    let ((home, faults), front) = (Sandbox::sqlite().with_faults(), Front::new());
    faults.keep_synced(true);
    let sidecar = sidecar_at(&home, &front.url, &[]);
    let synced = || state_files(&home, "synced").into_iter().filter(|path| path.with_extension("").exists());
    let synced_rewards = || {
        synced().map(|path| fs::read_to_string(path).unwrap().matches("completion").count()).sum::<usize>()
    };
    traffic(&sidecar, 10);
    eventually("they are synced", || synced_rewards() == 10);
    let first_file = state_files(&home, "rewards").remove(0);

    // The one call that is spared writes the reward, and its sync then fails.
    faults.fail(1, 1, IO_ERROR);
    traffic(&sidecar, 1);
    eventually("all are synced in another file", || !first_file.exists() && synced_rewards() == 11);
    sidecar.kill();

    let survivors: Vec<_> = synced().collect();
    state_files(&home, "rewards").into_iter().for_each(|path| fs::remove_file(path).unwrap());
    survivors.iter().for_each(|path| fs::rename(path, path.with_extension("")).unwrap());
    assert_eq!(deliver_what_is_left(&home, &front), 11);
}
