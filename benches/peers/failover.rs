//! How long a standby takes to serve after its writer dies or freezes.

use std::time::Instant;

use pointsman_bench::Decisions;
use rustix::process::{Pid, Signal, kill_process};

use crate::MILLION;
use crate::cluster::Cluster;
use crate::drive::{System, fill};
use crate::learner::Learner;
use crate::table::Table;

pub async fn measure(rounds: u64) {
    let mut table = Table::new("Takeover with 1M events stored");
    let cluster = Cluster::start("");
    let mut writer = Learner::on(cluster.url("postgres"), &[]);
    fill(&writer, &mut Decisions::new(0, 20, 8), MILLION).await;
    for _ in 0..rounds {
        for (row, signal) in [("The writer is killed", Signal::KILL), ("The writer is frozen", Signal::STOP)]
        {
            let (standby, started) = (Learner::on(cluster.url("postgres"), &[]), Instant::now());
            kill_process(Pid::from_raw(writer.process_id().unwrap() as i32).unwrap(), signal).unwrap();
            standby.await_writer().await;
            table.add(row, "Milliseconds", started.elapsed().as_secs_f64() * 1000.0);
            assert_eq!(standby.pulls().await, MILLION as u64);
            writer = standby;
        }
    }
    table.print();
}
