//! The state folder: what got 202 outlives the sidecar.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::front::Front;
use super::*;

/// A sidecar that runs in the folder of `home`, and so has the default state folder there.
#[track_caller]
pub fn sidecar_at(home: &Sandbox, learner_urls: &str, flags: &[&str]) -> Process {
    let mut command = home.command(&["sidecar", "--listen", "127.0.0.1:0", "--learner-url", learner_urls]);
    Process::start(command.args(flags).env("GATEWAY_ENVELOPE_SECRET", SECRET))
}

pub fn state_files(home: &Sandbox, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(home.path("gateway.state")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == extension)).collect()
}

#[test]
fn rewards_and_parameters_outlive_a_stop_and_a_kill_during_an_outage() {
    let (sandbox, home, front) = (Sandbox::new(), Sandbox::sqlite(), Front::new());
    let learner = sandbox.serve();
    for (arm, alpha, beta) in [("small", 1, 1_000), ("large", 1_000, 1)] {
        let prior = json!({"alpha": alpha, "beta": beta});
        learner.post("/policy/admin/reset", &json!({"key": "chat", "arm": arm, "prior": prior})).ok();
    }
    front.lead_to(&learner);
    let first = sidecar_at(&home, &front.url, &[]);
    traffic(&first, 7);
    await_delivery(&first);
    eventually("the parameters are saved", || !state_files(&home, "parameters").is_empty());
    front.lead_nowhere();
    learner.kill();
    first.kill();

    for (round, end) in [Process::stop, Process::kill, Process::kill].into_iter().enumerate() {
        let sidecar = sidecar_at(&home, &front.url, &["--drain-s", "0.1"]);
        sidecar.get("/readyz").ok();
        assert_eq!(metric(&sidecar, "rewards_recovered"), 20.0 * round as f64);
        for _ in 0..20 {
            let decided = decide(&sidecar);
            assert_eq!(decided["arm"], "large");
            complete(&sidecar, &decided);
        }
        end(sidecar);
    }
    let (learner, last) = (sandbox.serve(), sidecar_at(&home, &front.url, &[]));
    front.lead_to(&learner);
    await_delivery(&last);
    assert_eq!((learner.pulls(), metric(&last, "rewards_reported")), (67, 60.0));
    last.stop();
    assert!(state_files(&home, "rewards").is_empty());
}

#[test]
fn a_running_instance_delivers_what_a_dead_one_left_for_a_learner_in_common() {
    let (sites, home, nowhere) = ([Sandbox::new(), Sandbox::new()], Sandbox::sqlite(), Front::new());
    let [learner, other] = sites.each_ref().map(Sandbox::serve);
    let [dead, stranger, heir] =
        [nowhere.url.clone(), other.url.clone(), format!("{},{}", learner.url, nowhere.url)]
            .map(|urls| sidecar_at(&home, &urls, &[]));
    traffic(&dead, 20);
    dead.kill();
    eventually("the heir delivers them", || metric(&heir, "rewards_delivered") == 20.0);
    assert_eq!((learner.pulls(), other.pulls(), metric(&stranger, "rewards_recovered")), (20, 0, 0.0));
}

#[test]
fn the_folder_is_its_owners_alone_even_if_it_was_made_beforehand() {
    for is_made_beforehand in [false, true] {
        let sandbox = Sandbox::new();
        let folder = sandbox.path("gateway.state");
        if is_made_beforehand {
            fs::create_dir(&folder).unwrap();
            fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        }
        let learner = sandbox.serve();
        let _sidecar = sidecar_at(&sandbox, &learner.url, &[]);
        eventually("the parameters are saved", || !state_files(&sandbox, "parameters").is_empty());
        let paths =
            [vec![folder], state_files(&sandbox, "parameters"), state_files(&sandbox, "rewards")].concat();
        let modes: Vec<_> =
            paths.iter().map(|path| path.metadata().unwrap().permissions().mode() & 0o777).collect();
        assert_eq!(modes, [0o700, 0o600, 0o600]);
    }
}

#[test]
fn an_unwritable_default_folder_warns_and_memory_serves() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("gateway.state"), "").unwrap();
    let learner = sandbox.serve();
    let sidecar = sidecar_at(&sandbox, &learner.url, &[]);
    traffic(&sidecar, 3);
    await_delivery(&sidecar);
    eventually("it warns", || sidecar.logged(&["WARN", "GATEWAY_STATE_DIR", "memory"]) == 1);
    assert_eq!((learner.pulls(), metric(&sidecar, "state_durable")), (3, 0.0));
}

#[test]
fn it_is_ready_with_parameters_and_room_for_rewards() {
    let (sandbox, front) = (Sandbox::new(), Front::new());
    let sidecar = sidecar(&front.url, &["--queue-capacity", "5"]);
    assert!(sidecar.get("/readyz").refused(503, "store_unavailable").contains("no parameters"));
    traffic(&sidecar, 5);
    assert!(sidecar.get("/readyz").refused(503, "overloaded").contains("full"));
    let learner = sandbox.serve();
    front.lead_to(&learner);
    eventually("it is ready", || sidecar.get("/readyz").status == 200);
    front.lead_nowhere();
    learner.kill();
    eventually("polls fail", || metric(&sidecar, "params_age_seconds") > 1.5);
    sidecar.get("/readyz").ok();
}
