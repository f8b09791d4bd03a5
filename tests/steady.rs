//! Ten windows of steady load.

use crate::support::*;

#[test]
fn rows_files_and_memory_level_off() {
    const WINDOW_S: i64 = 100;
    const PER_WINDOW: usize = 10_000;
    // A clock that steps by less than the skew is believed, which lets the test set the pace of time.
    let (sandbox, faults) =
        Sandbox::sqlite().window(WINDOW_S as u64 * 20, WINDOW_S as u64 * 20).with_faults();
    let learner = sandbox.serve();
    let measures: Vec<_> = (0..12)
        .map(|window| {
            faults.set_clock(window * WINDOW_S);
            // Dated so that each window's events expire as the next but one begins.
            let events = mixed(window as u64, PER_WINDOW, faults.clock_ms() - 3_850_000);
            let events: Vec<_> = events.into_iter().filter(|event| event["semantics"] != "ts1").collect();
            for part in events.chunks(100) {
                assert!(learner.batch(part).iter().all(|answer| answer["duplicate"] == false));
            }
            eventually("a run has caught up", || sandbox.rows() <= 2 * PER_WINDOW as i64);
            let bytes = learner.history()["storage_bytes"].take();
            (
                sandbox.rows() as u64,
                bytes["database"].as_u64().unwrap(),
                bytes["wal"].as_u64().unwrap(),
                learner.memory("VmRSS"),
            )
        })
        .collect();
    let (settled, last) = (measures[5], measures[11]);
    let level = |settled: u64, last: u64| last < settled + settled / 5;
    assert!(last.0 > PER_WINDOW as u64, "{measures:?}");
    assert!(
        level(settled.0, last.0) && level(settled.1 + settled.2, last.1 + last.2) && level(settled.3, last.3),
        "{measures:?}"
    );
}
