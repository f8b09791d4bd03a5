//! Power cuts, full disks and I/O errors, at every step.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::faults::{DISK_FULL, FOR_GOOD, IO_ERROR, KILL};
use crate::support::*;

/// Leaves of the store only what had been synced.
fn cut_power(sandbox: &Sandbox, learner: Process) {
    learner.kill();
    for name in ["learner.db", "learner.db-wal", "learner.db-shm"] {
        let _ = fs::remove_file(sandbox.path(name));
        let _ = fs::copy(sandbox.path(&format!("{name}.synced")), sandbox.path(name));
    }
}

#[test]
fn a_power_cut_loses_nothing_that_was_acknowledged() {
    let (sandbox, faults) = Sandbox::sqlite().with_faults();
    faults.keep_synced(true);
    let mut learner = sandbox.serve();
    for round in 0..8 {
        let (client, pulls) = (learner.clone(), learner.pulls());
        let sent = under_load(&client, round, now_ms, || {
            eventually("events flow", || learner.pulls() > pulls + 400 * round);
            cut_power(&sandbox, learner);
        });
        learner = sandbox.serve();
        let (events, acks) = sent.acknowledged();
        assert!(learner.batch(&events).into_iter().eq(acks.iter().map(repeated)));
    }

    // The control: an event whose sync is not seen is lost by this kind of cut.
    faults.keep_synced(false);
    let unsynced = completion("unsynced", now_ms(), "small", 1.0);
    learner.send(&unsynced).ok();
    cut_power(&sandbox, learner);
    assert_eq!(sandbox.serve().send(&unsynced).ok()["duplicate"], false);
}

#[test]
fn a_fault_at_any_step_of_a_commit_moves_nothing_and_needs_no_restart() {
    for (error, calls) in [(IO_ERROR, 1), (IO_ERROR, FOR_GOOD), (DISK_FULL, FOR_GOOD)] {
        let (sandbox, faults) = Sandbox::sqlite().with_faults();
        let (mut learner, mut all) = (sandbox.serve(), Vec::new());
        let steps = (0..).take_while(|&step| {
            let (before, events) = (learner.parameters(), mixed(step as u64, 30, now_ms()));
            faults.fail(step, calls, error);
            let reply = learner.post("/policy/rewards/batch", &json!({"events": events}));
            let failed = reply.status != 200;
            if failed {
                reply.refused(503, "store_unavailable");
                let after = learner.parameters();
                assert_eq!([&after["keys"], &after["sequence"]], [&before["keys"], &before["sequence"]]);
                if calls == FOR_GOOD {
                    learner.get("/readyz").refused(503, "store_unavailable");
                }
            }
            let struck = faults.heal();
            // Every third time, a commit whose sync failed gets its chance to surface.
            if step % 3 == 2 {
                learner.signal(rustix::process::Signal::KILL);
                learner.wait();
                learner = sandbox.serve();
            }
            assert!(learner.batch(&events).iter().all(|answer| answer["sequence"].is_u64()));
            learner.get("/readyz").ok();
            all.extend(events);
            assert_eq!(
                (learner.pulls(), learner.parameters()["sequence"].take()),
                (observations(&all), json!(all.len()))
            );
            struck
        });
        assert!(steps.count() > 5);
        sandbox.succeeds(&["check"]);
    }
}

#[test]
fn a_fault_at_any_step_of_a_pass_changes_nothing_and_the_next_run_succeeds() {
    let template = Sandbox::sqlite();
    let learner = template.serve();
    let expiring_ms = now_ms();
    learner.batch(&completions("old", 150, expiring_ms));
    let keys = learner.keys();
    learner.stop();
    let struck_at = |step: i64| {
        let (sandbox, faults) = Sandbox::sqlite().window(3600, 3600).with_faults();
        fs::copy(&template.db, &sandbox.db).unwrap();
        // A step within the skew is believed at once, and carries the events out of the window.
        faults.set_clock(7_000);
        let learner = sandbox.serve();
        faults.fail(step, FOR_GOOD, IO_ERROR);
        faults.set_clock(7_300);
        let history = || -> Value { learner.history() };
        eventually("a run ends", || {
            history()["maintenance"]["last_error"].is_string() || history()["ts2_events"] == 0
        });
        if history()["ts2_events"] != 0 {
            assert_eq!(
                (history()["ts2_events"].take(), history()["watermark_ms"].take()),
                (json!(150), json!(0))
            );
            assert_eq!((sandbox.rows(), sandbox.rows_below_watermark()), (150, 0));
            assert!(learner.logged(&["ERROR", "pass failed", "disk"]) > 0, "{}", learner.log());
        }
        let struck = faults.heal();
        eventually("a run succeeds", || {
            history()["ts2_events"] == 0 && history()["maintenance"]["last_error"].is_null()
        });
        eventually("it is ready", || learner.get("/readyz").status == 200);
        assert_eq!(
            (sandbox.rows(), learner.keys(), history()["watermark_ms"].take()),
            (0, keys.clone(), json!(expiring_ms + 1))
        );
        struck
    };
    let struck: Vec<_> = std::thread::scope(|scope| {
        let steps: Vec<_> = (0..32).map(|step| scope.spawn(move || struck_at(step))).collect();
        steps.into_iter().map(|step| step.join().unwrap()).collect()
    });
    assert!(struck[5] && !struck[31], "the steps tried must span the whole pass: {struck:?}");
}

#[test]
fn waiters_get_their_503_while_a_sync_hangs() {
    let (sandbox, faults) = Sandbox::sqlite().set("BANDIT_DB_TIMEOUT_SECS", 1).with_faults();
    let (learner, now) = (sandbox.serve(), now_ms());
    faults.slow_syncs(8_000);
    std::thread::scope(|scope| {
        let in_flight = scope.spawn(|| learner.send(&completion("first", now, "small", 1.0)).ok());
        sleep(Duration::from_secs(1));
        learner.send(&completion("second", now, "small", 1.0)).refused(503, "store_unavailable");
        learner.get("/readyz").refused(503, "store_unavailable");
        assert!(learner.pulls() == 0 && !in_flight.is_finished());
        faults.slow_syncs(0);
        assert_eq!(in_flight.join().unwrap(), ack("applied", 1));
    });
    assert_eq!(learner.pulls(), 1);
}

#[test]
fn a_backup_or_restore_killed_at_any_step_leaves_the_old_state_or_the_new() {
    let template = Sandbox::sqlite();
    let (learner, now) = (template.serve(), now_ms());
    learner.batch(&completions("early", 3, now));
    template.succeeds(&["backup", "backup.db"]);
    learner.batch(&completions("late", 2, now));
    // The later events are in the log alone.
    learner.kill();
    let backup = template.path("backup.db");
    for (arguments, sequences) in
        [(["backup", "new.db"], [5, 5]), (["restore", backup.to_str().unwrap()], [5, 3])]
    {
        for step in 0.. {
            let (sandbox, faults) = Sandbox::sqlite().with_faults();
            for name in ["learner.db", "learner.db-wal"] {
                fs::copy(template.path(name), sandbox.path(name)).unwrap();
            }
            faults.fail(step, 1, KILL);
            let finished = run(&mut sandbox.command(&arguments)).0 == Some(0);
            assert_ne!(faults.heal(), finished);
            let summary = sandbox.succeeds(&["check"]);
            assert!(
                sequences.iter().any(|sequence| summary.contains(&format!("sequence {sequence},"))),
                "{summary}"
            );
            if sandbox.path("new.db").exists() {
                assert!(sandbox.succeeds(&["check", "--db", "new.db"]).contains("sequence 5,"));
            }
            if finished {
                assert!(step > 10 && summary.contains(&format!("sequence {},", sequences[1])));
                break;
            }
        }
    }
}

#[test]
fn a_learner_started_on_a_full_disk_serves_reads_and_writes_once_there_is_room() {
    for end in [Process::stop, Process::kill] {
        let (sandbox, faults) = Sandbox::sqlite().with_faults();
        let (learner, old) = (sandbox.serve(), completions("old", 20, now_ms()));
        let (acks, keys) = (learner.batch(&old), learner.keys());
        end(learner);
        faults.fail(0, FOR_GOOD, DISK_FULL);
        // A start and a stop on the full disk must lose nothing that is in the log alone.
        sandbox.serve().stop();
        let (learner, new) = (sandbox.serve(), completion("new", now_ms(), "small", 1.0));
        assert_eq!(learner.keys(), keys);
        learner.get("/policy/decisions/old-0").ok();
        learner.get("/readyz").refused(503, "store_unavailable");
        learner.send(&new).refused(503, "store_unavailable");
        faults.heal();
        eventually("it is ready", || learner.get("/readyz").status == 200);
        assert!(learner.batch(&old).into_iter().eq(acks.iter().map(repeated)));
        assert_eq!(learner.send(&new).ok(), ack("applied", 21));
        learner.kill();
        assert!(sandbox.succeeds(&["check"]).contains("sequence 21,"));
    }
}

#[test]
fn a_restore_killed_on_a_new_machine_leaves_nothing_that_passes_for_a_new_store() {
    let template = Sandbox::sqlite();
    let learner = template.serve();
    learner.batch(&completions("d", 3, now_ms()));
    learner.stop();
    let (sandbox, faults) = Sandbox::sqlite().with_faults();
    // The first call clears away what an earlier restore left.
    for step in 1.. {
        faults.fail(step, 1, KILL);
        run(&mut sandbox.command(&["restore", &template.db]));
        faults.heal();
        if sandbox.path("learner.db").exists() {
            assert!(step > 10);
            break;
        }
        sandbox.fails(&["serve"], "did not finish");
    }
    assert_eq!(sandbox.serve().pulls(), 3);
}

#[test]
fn a_repair_killed_at_any_step_leaves_the_old_store_or_the_new() {
    let (sandbox, faults) = Sandbox::sqlite().with_faults();
    let (learner, events) = (sandbox.serve(), completions("d", 3, now_ms()));
    learner.batch(&events);
    learner.stop();
    sandbox.sql().execute("UPDATE reward_events SET record = x'00' WHERE id = 'd-1'");
    let damaged = fs::read(&sandbox.db).unwrap();
    let mut kills = 0;
    while fs::read(&sandbox.db).unwrap() == damaged {
        faults.fail(3 * kills, 1, KILL);
        run(&mut sandbox.command(&["repair"]));
        faults.heal();
        kills += 1;
    }
    assert!(kills > 10);
    sandbox.succeeds(&["check"]);
    let answers = sandbox.serve().batch(&events);
    assert_eq!([&answers[0], &answers[2]], [&repeated(&ack("applied", 1)), &repeated(&ack("applied", 3))]);
    assert_eq!(answers[1]["reason"], "history_damaged");
}
