//! Controls are watched between the polls of parameters.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use pointsman_gateway::{Config, Gateway, Secrets};
use pointsman_protocol::History;

use super::front::{Front, Response};
use super::*;

#[derive(Default)]
struct Played {
    /// What the learner lists; `None` if it has no such call.
    listed: Option<Value>,
    published: Vec<Value>,
    polls: usize,
    watches: usize,
}

fn play_learner(listed: Option<Value>) -> (Front, Arc<Mutex<Played>>) {
    let (front, played) = (Front::new(), Arc::new(Mutex::new(Played { listed, ..Played::default() })));
    let shared = played.clone();
    front.proxy(move |_, path, _| {
        let mut played = shared.lock().unwrap();
        if path == "/policy/controls" {
            played.watches += 1;
            let list = |listed| Response::new(200, json!({"controls": listed}));
            return played
                .listed
                .clone()
                .map_or(Response::new(404, r#"{"status":404,"reason":"not_found"}"#), list);
        }
        played.polls += 1;
        let history = History { envelope_ttl_ms: 900_000, ..History::default() };
        Response::new(
            200,
            json!({"sequence": 0, "keys": {}, "history": history, "controls": played.published}),
        )
    });
    (front, played)
}

#[test]
fn each_change_of_controls_brings_one_poll_forward() {
    let (front, played) = play_learner(Some(json!([])));
    let config = Config::new(pointsman_gateway::Client::new(&front.url, None).unwrap(), Secrets::random());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let _entered = runtime.enter();
    let _gateway = Gateway::start(Config { poll_interval: Duration::from_secs(3600), ..config }).unwrap();
    let steps = move || {
        let off = |arm| json!({"arm": arm, "field": "off", "value": true});
        // In the third, the parameters never come to agree with the list.
        for (listed, published, polls) in [
            (vec![], vec![], 1),
            (vec![off("a")], vec![off("a")], 2),
            (vec![off("b")], vec![off("a")], 3),
            (vec![], vec![], 4),
        ] {
            let mut step = played.lock().unwrap();
            (step.listed, step.published) = (Some(json!(listed)), published);
            drop(step);
            eventually("it polls", || played.lock().unwrap().polls >= polls);
            played.lock().unwrap().watches = 0;
            eventually("it watches on", || played.lock().unwrap().watches >= 3);
            assert_eq!(played.lock().unwrap().polls, polls);
        }
    };
    runtime.block_on(runtime.spawn_blocking(steps)).unwrap();
}

#[test]
fn a_learner_without_controls_is_seldom_asked_and_causes_no_warning() {
    let (front, played) = play_learner(None);
    let sidecar = sidecar(&front.url, &[]);
    eventually("it has polled a while", || played.lock().unwrap().polls >= 4);
    assert!((1..4).contains(&played.lock().unwrap().watches));
    assert_eq!(sidecar.logged(&["WARN"]) + sidecar.logged(&["ERROR"]), 0, "{}", sidecar.log());
    assert_eq!(metric(&sidecar, r#"learner_failures{call="parameters",cause="unavailable"}"#), 0.0);
}
