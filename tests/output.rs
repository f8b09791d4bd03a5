//! Outputs that are closed, unread, or the same file as an input.

use std::fs;
use std::io::{PipeWriter, pipe};

use crate::support::*;

const TABLE: &str = "small,large\n0,1\n1,1\n0,1\n";

fn closed() -> PipeWriter {
    pipe().unwrap().1
}

#[test]
fn no_command_minds_that_its_reader_has_gone() {
    let sandbox = Sandbox::sqlite();
    let learner = sandbox.serve();
    fs::write(sandbox.path("table.csv"), TABLE).unwrap();
    for (line, code) in [
        ("check", 0),
        ("backup backup.db", 0),
        ("restore backup.db --db restored.db", 0),
        ("copy restored.db copy.db", 0),
        ("reset chat --arm small --new", 0),
        ("set chat --arm small --off", 0),
        ("unset chat --arm small", 0),
        ("seed chat table.csv --new", 0),
        ("status", 0),
        ("delete chat", 0),
        ("simulate wide --runs 2 --decisions 100", 0),
        ("replay table.csv --runs 2 --svg chart.svg", 0),
        ("bench . --seconds 1 --batch 10", 0),
        ("--help", 0),
        ("demo --seconds 1", 1),
        ("check --db missing.db", 1),
    ] {
        let mut command = sandbox.command(&line.split(' ').collect::<Vec<_>>());
        let status = command.env("BANDIT_URL", &learner.url).stdout(closed()).stderr(closed()).status();
        assert_eq!(status.unwrap().code(), Some(code), "{line}");
    }
    assert!(sandbox.path("chart.svg").exists());
}

#[test]
fn a_log_that_nobody_reads_stops_neither_answers_nor_the_exit() {
    let (sandbox, (_unread, log)) = (Sandbox::new(), pipe().unwrap());
    let learner = Process::start_logging_to(&mut sandbox.command(&["serve"]), Some(log.into()));
    learner.await_writer();
    let long = |number| completion(&format!("d-{number}"), now_ms(), &format!("{number:0250}"), 1.0);
    learner.batch(&(0..256).map(long).collect::<Vec<_>>());
    // Each is logged with the names of all the arms: 64 KB.
    for _ in 0..30 {
        learner.post("/policy/admin/reset", &serde_json::json!({"key": "chat"})).ok();
    }
    learner.stop();
}

#[test]
fn a_chart_never_overwrites_its_input() {
    let sandbox = Sandbox::sqlite();
    fs::write(sandbox.path("table.csv"), TABLE).unwrap();
    std::os::unix::fs::symlink("table.csv", sandbox.path("link.svg")).unwrap();
    for chart in ["table.csv", "link.svg"] {
        let (code, output) = run(&mut sandbox.command(&["replay", "table.csv", "--svg", chart]));
        assert!(code == Some(2) && output.contains("--svg would overwrite"), "{output}");
    }
    assert_eq!(fs::read_to_string(sandbox.path("table.csv")).unwrap(), TABLE);
}
