//! `GATEWAY_DECISION_LOG`.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;

use pointsman_gateway::{Config, Decide, Fault, Gateway, Secrets, Served};

use super::front::Front;
use super::*;

const DROPPED: &str = "decision_log_dropped_total";

pub fn lines(path: &Path) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap_or_default();
    let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole.map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Asserts these fields of a line.
#[track_caller]
pub fn assert_has(line: &Value, fields: Value) {
    fields.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(&line[name], value, "{line}"));
}

fn logging_to(path: &Path, learner_url: &str) -> Process {
    Process::start(sidecar_command(learner_url, &[]).env("GATEWAY_DECISION_LOG", path))
}

#[test]
fn a_request_can_be_followed_from_its_draws_to_its_rating_and_no_secret_shows() {
    let sandbox = Sandbox::new();
    let (learner, path) = (sandbox.serve(), sandbox.path("decisions.jsonl"));
    learner.post("/policy/admin/set", &json!({"arm": "retired", "off": true})).ok();
    let sidecar = logging_to(&path, &learner.url);
    await_parameters(&sidecar);
    let offer =
        json!({"key": "a \"b\"", "arms": ["small", "retired", "large"], "session": "private-session"});
    let decided = sidecar.post("/v1/decide", &offer).ok();
    let (ticket, [first, second]) = (&decided["ticket"], [0, 1].map(|rank| &decided["ranking"][rank]));
    let failure = json!({"ticket": ticket, "arm": first, "attempt": 1, "status": 429, "retry_after_s": 2});
    sidecar.post("/v1/failure", &failure).ok();
    let served = json!({"ticket": ticket, "arm": second, "latency_ms": 420, "cost_usd": 0.5});
    let envelope = sidecar.post("/v1/completion", &served).ok()["envelope"].clone();
    sidecar.post("/v1/feedback", &with(thumbs_up("envelope", &envelope), "rater", "private-rater")).ok();
    sidecar.post("/v1/abandon", &json!({"ticket": ticket})).ok();
    sidecar.post("/v1/decide", &json!({"key": "chat", "arms": ["retired"]})).refused(409, "no_arms");
    sidecar.stop();

    let (lines, text) = (lines(&path), fs::read_to_string(&path).unwrap());
    let expected = [
        json!({"kind": "decision", "arm": first, "choice": "learned", "drawn_from": "nothing", "off": ["retired"]}),
        json!({"kind": "failure", "arm": first, "fault": "rate_limit", "retry_after_s": 2.0, "counts": false}),
        json!({"kind": "completion", "arm": second, "reward": 1.0, "latency_ms": 420.0, "cost_usd": 0.5}),
        json!({"kind": "rating", "rating": 1.0, "revision": 1, "refused": null}),
        json!({"kind": "abandonment", "arm": first, "counts": false}),
    ];
    for (line, fields) in lines.iter().zip(expected) {
        assert_has(line, with(with(fields, "key", "a \"b\""), "decision_id", decided["decision_id"].clone()));
    }
    assert_has(&lines[5], json!({"kind": "no_decision", "key": "chat", "off": ["retired"]}));
    assert!(lines[0]["arms"][1]["name"] == *second && lines[0]["arms"][1]["draw"].is_f64());
    for secret in ["private", SECRET, ticket.as_str().unwrap(), envelope.as_str().unwrap()] {
        assert!(!text.contains(secret), "{text}");
    }
}

#[tokio::test]
async fn the_library_names_the_rule_that_put_an_arm_first() {
    let sandbox = Sandbox::new();
    let (learner, path) = (sandbox.serve(), sandbox.path("decisions.jsonl"));
    let keys = ["draw", "control_group", "session", "min_share", "max_share", "reflex", "only_arm"];
    for (key, (arm, reward)) in keys.into_iter().flat_map(|key| [(key, ("best", 1.0)), (key, ("worst", 0.1))])
    {
        let event =
            |number| with(completion(&format!("{key}-{arm}-{number}"), now_ms(), arm, reward), "key", key);
        learner.batch(&Vec::from_iter((0..100).map(event)));
    }
    for control in [
        json!({"key": "control_group", "control_share": 1}),
        json!({"key": "min_share", "arm": "worst", "min_share": 1}),
        json!({"key": "max_share", "arm": "best", "max_share": 0}),
        json!({"key": "only_arm", "arm": "best", "off": true}),
    ] {
        learner.post("/policy/admin/set", &control).ok();
    }
    let client = pointsman_gateway::Client::new(&learner.url, None).unwrap();
    let config = Config { decision_log: Some(path.clone()), ..Config::new(client, Secrets::random()) };
    let gateway = Gateway::start(config).unwrap();
    let ready = async {
        while gateway.check_ready().is_err() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, ready).await.unwrap();
    let decide = |key: &str| {
        let mut request = json!({"key": key, "arms": ["worst", "best"]});
        match key {
            "session" => request["session"] = "thread".into(),
            "guard" => request["arms"] = json!([{"name": "a", "model": "a"}, {"name": "b", "model": "b"}]),
            _ => {}
        }
        gateway.decide_on(&serde_json::from_value::<Decide>(request).unwrap()).unwrap()
    };
    gateway.complete(&decide("session"), "worst", Served::default()).unwrap();
    gateway.fail(&decide("reflex"), "best", 1, Fault::RateLimit { retry_after: Some(PATIENCE) }).unwrap();
    let decisions = Vec::from_iter(keys.into_iter().chain(["guard"]).map(decide));
    gateway.shutdown(PATIENCE).await;

    let lines = &lines(&path)[4..];
    assert_eq!(lines.len(), decisions.len());
    for (line, decision) in lines.iter().zip(decisions) {
        assert_has(
            line,
            json!({"chosen_by": line["key"], "arm": decision.arm(), "decision_id": decision.id()}),
        );
    }
    assert_eq!(lines[5]["arms"][1]["marks"], json!(["in_trouble", "told_to_wait"]));
    assert_eq!(lines[0]["drawn_from"], "key");
}

#[test]
fn the_file_stays_private_through_every_kind_of_rotation() {
    let (sandbox, nowhere) = (Sandbox::sqlite(), Front::new());
    let (path, old) = (sandbox.path("decisions.jsonl"), sandbox.path("decisions.1"));
    let sidecar = logging_to(&path, &nowhere.url);
    let rotations: [&dyn Fn(); 5] = [
        &|| {},
        &|| fs::rename(&path, &old).unwrap(),
        &|| fs::remove_file(&path).unwrap(),
        &|| fs::write(&path, "").unwrap(),
        &|| {
            fs::rename(&path, &old).unwrap();
            fs::write(&path, "").unwrap();
            fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
        },
    ];
    for rotate in rotations {
        rotate();
        let id = decide(&sidecar)["decision_id"].clone();
        eventually(
            "the file holds just that line",
            || matches!(&lines(&path)[..], [line] if line["decision_id"] == id),
        );
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn lines_that_cannot_be_written_are_counted_and_told_of_later() {
    let (sandbox, nowhere) = (Sandbox::sqlite(), Front::new());
    let (folder, path) = (sandbox.path("logs"), sandbox.path("logs/decisions.jsonl"));
    fs::create_dir(&folder).unwrap();
    let sidecar = logging_to(&path, &nowhere.url);
    fs::remove_dir_all(&folder).unwrap();
    traffic(&sidecar, 3);
    eventually("all are counted", || metric(&sidecar, DROPPED) == 6.0);
    eventually("it says why", || sidecar.logged(&["WARN", "decision log", "No such file"]) == 1);
    fs::create_dir(&folder).unwrap();
    decide(&sidecar);
    sidecar.stop();
    assert_has(&lines(&path)[1], json!({"kind": "dropped", "lines": 6}));
}

#[test]
fn an_unread_output_costs_lines_and_holds_up_neither_a_decision_nor_the_exit() {
    let (nowhere, (reader, writer)) = (Front::new(), std::io::pipe().unwrap());
    let process = Process::spawn(sidecar_command(&nowhere.url, &["--decision-log", "-"]).stdout(writer));
    let mut output = BufReader::new(reader).lines().map(Result::unwrap);
    let sidecar = Client::new(output.next().unwrap().split(' ').next_back().unwrap());
    let offer = json!({"key": "chat", "arms": Vec::from_iter((0..200).map(|arm| format!("{arm:0250}")))});
    let flood = || (0..200).for_each(|_| _ = sidecar.post("/v1/decide", &offer).ok());
    flood();
    let (dropped, mut accounted_for) = (metric(&sidecar, DROPPED) as u64, [0, 0]);
    assert!(dropped > 0);
    while accounted_for != [200 - dropped, dropped] {
        let line: Value = serde_json::from_str(&output.next().unwrap()).unwrap();
        accounted_for[usize::from(line["kind"] == "dropped")] += line["lines"].as_u64().unwrap_or(1);
    }
    flood();
    process.stop();
}
