//! Sidecars that share a state folder, and their learner, are killed at random under load.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::front::Front;
use super::state::{sidecar_at, state_files};
use super::*;

const SIDECARS: usize = 3;

#[derive(Default)]
struct Outcomes {
    accepted: u64,
    /// The decisions whose completion got no answer. Each may count, or not.
    cut_off: Vec<String>,
}

/// Completes decisions, and never retries, so that only the sidecars can make up for a kill.
fn load(front: &Client, stop: &AtomicBool) -> Outcomes {
    let mut outcomes = Outcomes::default();
    let post = |path, body: Value| front.request("POST", path, body.to_string().as_bytes());
    for _ in (0..1_000_000).take_while(|_| !stop.load(Relaxed)) {
        sleep(Duration::from_millis(1));
        let Ok(decided) = post("/v1/decide", json!({"key": "chat", "arms": ["small", "large"]})) else {
            continue;
        };
        let decided = decided.ok();
        match post("/v1/completion", json!({"ticket": decided["ticket"]})) {
            Ok(reply) => {
                assert_eq!(reply.status, 202, "{}", reply.text);
                outcomes.accepted += 1;
            }
            Err(_) => outcomes.cut_off.push(decided["decision_id"].as_str().unwrap().into()),
        }
    }
    outcomes
}

fn kill_at_random(rounds: usize) {
    let seed = rand::random();
    println!("seed {seed}");
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let (sandbox, home, front) = (Sandbox::new(), Sandbox::sqlite(), Front::new());
    let entrances = [(); SIDECARS].map(|()| Front::new());
    let start = |place: usize| {
        let (process, entrance) = match entrances.get(place) {
            Some(entrance) => (sidecar_at(&home, &front.url, &[]), entrance),
            None => (sandbox.serve(), &front),
        };
        entrance.lead_to(&process);
        process
    };
    // The learner is last.
    let mut processes: [Option<Process>; SIDECARS + 1] = std::array::from_fn(|place| Some(start(place)));
    let (stop, all, mut kills) = (AtomicBool::new(false), Mutex::new(Outcomes::default()), 0);
    scope(|scope| {
        for entrance in &entrances {
            scope.spawn(|| {
                let outcomes = load(&Client::new(&entrance.url), &stop);
                let mut all = all.lock().unwrap();
                all.accepted += outcomes.accepted;
                all.cut_off.extend(outcomes.cut_off);
            });
        }
        let _stopper = StopOnDrop(&stop);
        for _ in 0..rounds {
            sleep(Duration::from_millis(rng.random_range(50..600)));
            // Some stay down for rounds, so that there are outages, and others take over what they left.
            let victims = rng.random_range(1..1 << processes.len());
            for (place, process) in processes.iter_mut().enumerate() {
                if victims >> place & 1 == 1 {
                    entrances.get(place).unwrap_or(&front).lead_nowhere();
                    kills += process.take().map(Process::kill).iter().count();
                }
                if process.is_none() && rng.random_bool(0.6) {
                    *process = Some(start(place));
                }
            }
        }
    });

    let [survivor, .., learner] = std::array::from_fn::<_, { SIDECARS + 1 }, _>(|place| {
        let is_needed = place == 0 || place == SIDECARS;
        processes[place].take().filter(|_| is_needed).or_else(|| is_needed.then(|| start(place)))
    });
    let (survivor, learner) = (survivor.unwrap(), learner.unwrap());
    // The one file that may stay is the survivor's own.
    eventually("all is delivered", || {
        state_files(&home, "rewards").len() <= 1 && metric(&survivor, "rewards_waiting") == 0.0
    });
    survivor.stop();
    let last = sidecar_at(&home, &front.url, &[]);
    await_delivery(&last);

    let Outcomes { accepted, cut_off } = all.into_inner().unwrap();
    let is_counted = |id: &&String| learner.get(&format!("/policy/decisions/{id}")).status == 200;
    let (counted, pulls) = (cut_off.iter().filter(is_counted).count() as u64, learner.pulls());
    println!(
        "{kills} kills; {accepted} got 202; {counted} of {} cut off counted; {pulls} pulls",
        cut_off.len()
    );
    assert!(accepted > 0 && kills > 0);
    assert_eq!(pulls, accepted + counted);
}

#[test]
fn pulls_equal_the_202s_after_ten_rounds_of_kills() {
    kill_at_random(10);
}

#[test]
#[ignore = "takes minutes"]
fn pulls_equal_the_202s_after_two_hundred_rounds_of_kills() {
    kill_at_random(200);
}
