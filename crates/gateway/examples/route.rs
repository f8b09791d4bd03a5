//! Routes made-up requests between three made-up models, and shows the traffic moving to the best.
//!
//! Start `learner serve`, then: `cargo run -p pointsman-gateway --example route -- http://127.0.0.1:8090`

use std::collections::BTreeMap;
use std::time::Duration;

use pointsman_gateway::{Client, Config, Fault, Gateway, Secrets, Served};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::args().nth(1).ok_or("pass the learner's URL")?;
    let learner = Client::new(&url, std::env::var("BANDIT_API_TOKEN").ok().as_deref())?;
    let gateway = Gateway::start(Config::new(learner, Secrets::random()))?;

    for second in 1..=4 {
        let mut first_choices = BTreeMap::<String, u32>::new();
        for _ in 0..300 {
            let decision = gateway.decide("example", &["flaky", "slow", "quick"])?;
            *first_choices.entry(decision.arm().into()).or_default() += 1;
            for (arm, attempt) in decision.ranking().to_vec().iter().zip(1..) {
                match call_provider(arm) {
                    Ok(served) => {
                        let _envelope_for_the_client = gateway.complete(&decision, arm, served)?;
                        break;
                    }
                    Err(status) => gateway.fail(&decision, arm, attempt, Fault::of_status(status))?,
                }
            }
        }
        println!("second {second}: {first_choices:?}");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    println!("{:?}", gateway.shutdown(Duration::from_secs(5)).await);
    Ok(())
}

fn call_provider(arm: &str) -> Result<Served, u16> {
    match arm {
        "flaky" if rand::random_bool(0.3) => Err(503),
        "slow" => Ok(Served { latency_ms: Some(9_000.0), ..Served::default() }),
        _ => Ok(Served { latency_ms: Some(400.0), ..Served::default() }),
    }
}
