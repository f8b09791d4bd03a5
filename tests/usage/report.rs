//! `learner report`.

use super::*;

fn report(sandbox: &Sandbox, learner: &Client, arguments: &[&str]) -> String {
    sandbox.succeeds(&[&["report", "--url", &learner.url], arguments].concat())
}

#[test]
fn it_reads_like_an_answer_and_says_when_there_are_too_few_to_tell() {
    let (sandbox, at_ms) = (Sandbox::new(), recent_step_ms());
    let learner = sandbox.serve();
    assert_eq!(report(&sandbox, &learner, &[]), "Nothing was served in this time.\n");
    let decision = |number: u64| {
        let (id, at_ms) = (number.to_string(), at_ms - number % 7 * STEP_MS);
        let (arm, choice, price) =
            if number % 5 == 4 { ("large", "control", 0.005) } else { ("small", "learned", 0.002) };
        let completion = measured(completion(&id, at_ms, arm, 1.0), 400.0, price * (1 + number % 3) as f64);
        [with(completion, "choice", choice), rating(&id, at_ms, 1, f64::from(!number.is_multiple_of(11)))]
    };
    let send = |decisions: u64| learner.batch(&Vec::from_iter((0..decisions).flat_map(decision)));
    send(4);
    assert!(report(&sandbox, &learner, &[]).starts_with("There is no control group"));
    send(40);
    assert!(report(&sandbox, &learner, &[]).starts_with("There are too few to tell"));
    send(2_310);
    let text = report(&sandbox, &learner, &["chat", "--since", "7d"]);
    let lines = Vec::from_iter(text.lines());
    assert!(
        lines[0].starts_with("Learned routing cost 60% less (58 to 62) and was rated no differently (−"),
        "{text}"
    );
    assert!(text.contains("2,310 completions and 0 failed attempts, which cost $12.01."), "{text}");
    let small = Vec::from_iter(lines[lines.len() - 2].split_whitespace());
    assert_eq!(small[..5], ["small", "80.0%", "1,848", "0.0%", "$7.39"], "{text}");

    let json: Value = report(&sandbox, &learner, &["--json"]).parse().unwrap();
    assert_eq!(json["comparison"], usage(&learner, "")["comparison"]);
    assert!(json["summary"].as_str().unwrap().starts_with(lines[0]));
    sandbox.fails(&["report", "chta", "--url", &learner.url], "the nearest is \"chat\"");
}

#[test]
fn its_csv_holds_no_formula() {
    let (sandbox, at_ms) = (Sandbox::new(), recent_step_ms());
    let learner = sandbox.serve();
    let arms = [" +1", "-2", "=A1&\"x\"", "@x", "a,b", "a;=1", "gpt-4o"];
    learner.batch(&arms.map(|arm| measured(completion(arm, at_ms, arm, 1.0), 400.0, 0.002)));
    let text = report(&sandbox, &learner, &["--csv", "--step", "5m"]);
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let rows: Vec<BTreeMap<String, String>> = reader.deserialize().map(Result::unwrap).collect();
    let found = Vec::from_iter(rows.iter().map(|row| &row["arm"]));
    assert_eq!(found, ["' +1", "'-2", "'=A1&\"x\"", "'@x", "a,b", "a;'=1", "gpt-4o"]);
    let figures =
        ["at_ms", "choice", "cost_usd", "latency_p95_ms", "mean_rating"].map(|column| &rows[0][column]);
    assert_eq!(figures, [&at_ms.to_string(), "learned", "0.002", "400.0", ""]);
}
