//! What a commit costs the server's write-ahead log.

use crate::support::cluster::Cluster;
use crate::support::*;

#[test]
#[ignore = "needs PostgreSQL: .ci/steps/30-postgres"]
fn an_event_on_a_key_of_256_arms_writes_little_more_log_than_one_on_a_key_of_one() {
    let cluster = Cluster::start("");
    let sandbox = Sandbox::on(cluster.url("postgres"));
    let (learner, mut sql) = (sandbox.serve(), sandbox.sql());
    let mut position = || sql.number("SELECT (pg_current_wal_lsn() - '0/0')::bigint");
    let [narrow, wide] = [1, 256].map(|arms| {
        let event = |number: usize| {
            let event =
                completion(&format!("{arms}-{number}"), now_ms(), &format!("arm-{}", number % arms), 0.5);
            with(event, "key", format!("key-{arms}"))
        };
        learner.batch(&Vec::from_iter((0..1_000).map(event)));
        let before = position();
        (1_000..1_200).for_each(|number| _ = learner.send(&event(number)).ok());
        position() - before
    });
    assert!(wide < 3 * narrow, "{wide} and {narrow} bytes");
}
