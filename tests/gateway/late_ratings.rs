//! A day passes between an answer and its rating.

use super::state::sidecar_at;
use super::*;

#[test]
fn an_envelope_is_good_for_the_rating_window_across_restarts_and_compaction() {
    let (sandbox, faults) = Sandbox::sqlite().set("BANDIT_RATING_WINDOW", "24h").with_faults();
    let after_hours = |hours: i64| {
        faults.set_clock(hours * 3_600);
        let learner = sandbox.serve();
        eventually("compaction has run", || learner.history()["maintenance"]["runs"] != 0);
        let sidecar = sidecar_at(&sandbox, &learner.url, &[]);
        await_parameters(&sidecar);
        (learner, sidecar)
    };
    let (learner, sidecar) = after_hours(0);
    let decided = decide(&sidecar);
    let rating = thumbs_up("envelope", &complete(&sidecar, &decided));
    sidecar.stop();
    learner.stop();

    let (learner, sidecar) = after_hours(23);
    (0..2).for_each(|_| _ = sidecar.post("/v1/feedback", &rating).ok());
    await_delivery(&sidecar);
    assert_eq!(learner.keys()["chat"]["arms"][decided["arm"].as_str().unwrap()]["rating_mass"], 1.0);
    assert_eq!(learner.parameters()["sequence"], 2);
    sidecar.stop();
    learner.stop();

    let (_learner, sidecar) = after_hours(25);
    sidecar.post("/v1/feedback", &rating).refused(410, "envelope_expired");
}
