//! Finding one's way among many keys, and getting rid of those that are unused.

use serde_json::{Value, json};

use crate::commands::{against, fails, succeeds};
use crate::gateway::front::{Front, Response};
use crate::gateway::{complete, sidecar};
use crate::support::*;

fn pulls(key: &str, count: usize, at_ms: u64) -> Vec<Value> {
    Vec::from_iter(completions(key, count, at_ms).into_iter().map(|event| with(event, "key", key)))
}

#[test]
fn the_overview_counts_all_keys_and_lists_the_busiest_that_match() {
    let sandbox = Sandbox::new();
    let (learner, at_ms) = (sandbox.serve(), now_ms());
    for (key, count) in [("chat", 1), ("chat/code", 3), ("Chatter", 2), ("search", 4)] {
        learner.batch(&pulls(key, count, at_ms));
    }
    learner.post("/policy/admin/reset", &json!({"key": "search", "arm": "large"})).ok();
    let listed = |query: &str| {
        let overview = learner.get(&format!("/policy/overview{query}")).ok();
        assert_eq!((&overview["total_keys"], &overview["total_arms"]), (&json!(4), &json!(5)));
        let names = overview["keys"].as_array().unwrap().iter().map(|key| key["key"].clone());
        json!([overview["matching_keys"], Value::from_iter(names)])
    };
    assert_eq!(listed(""), json!([4, ["search", "chat/code", "Chatter", "chat"]]));
    assert_eq!(listed("?search=HAT&limit=2"), json!([3, ["chat/code", "Chatter"]]));
    assert_eq!(listed("?search=chat&limit=2"), json!([3, ["chat", "chat/code"]]));
    assert_eq!(listed("?limit=0"), json!([4, []]));
    assert_eq!(
        learner.get("/policy/overview").ok()["keys"][0],
        json!({"key": "search", "arms": 2, "pulls": 4, "last_seen_ms": at_ms, "guarded_share": 0.0, "last_change": null})
    );
    for query in ["limit=1001", "limit=many", "limit=1&limit=2", "key=chat"] {
        assert!(
            learner.get(&format!("/policy/overview?{query}")).refused(422, "invalid").contains("`limit`")
        );
    }
}

#[test]
fn the_overview_finds_what_needs_attention_in_any_key_or_family() {
    let sandbox = Sandbox::new();
    let (learner, at_ms) = (sandbox.serve(), now_ms());
    for key in ["busy", "team/a", "team/b/c", "cafe\u{301}"] {
        learner.batch(&pulls(key, if key == "busy" { 500 } else { 200 }, at_ms));
    }
    let event =
        |key: &str, id: usize| with(completion(&format!("late-{id}"), at_ms, "small", 0.0), "key", key);
    learner.batch(&Vec::from_iter((0..30).map(|id| event("team/a", id))));
    learner.batch(&[with(event("quiet", 30), "choice", "guarded")]);
    let overview = |query: &str| learner.get(&format!("/policy/overview?{query}")).ok();

    let all = overview("limit=1");
    assert_eq!((&all["keys"][0]["key"], &all["changed_keys"]), (&json!("busy"), &json!(1)));
    assert_eq!((&all["waiting_keys"], &all["waiting"][0]["key"]), (&json!(1), &json!("quiet")));
    assert_eq!(all["families"], json!([{"key": "team", "keys": 2, "pulls": 430}]));
    let team = overview("family=team");
    assert_eq!((&team["matching_keys"], &team["waiting_keys"]), (&json!(2), &json!(0)));
    assert_eq!(team["keys"][0]["last_change"]["key"], "team/a");
    assert_eq!(team["changes"], learner.get("/policy/report").ok()["changes"]);
    assert_eq!(overview("family=tea")["matching_keys"], 0);
    assert_eq!(overview("search=busy")["changes"], json!([]));
    for search in ["CAFE", "caf%C3%A9", "%20cafe%20"] {
        assert_eq!(overview(&format!("search={search}"))["keys"][0]["key"], "cafe\u{301}", "{search}");
    }
}

#[test]
fn status_and_set_never_ask_for_every_key() {
    let (sandbox, front) = (Sandbox::new(), Front::new());
    let (learner, at_ms) = (sandbox.serve(), now_ms());
    let wide = |number: usize| {
        let event = completion(&format!("d-{number}"), at_ms, &format!("arm-{}", number % 200), 1.0);
        with(event, "key", format!("wide-{}", number / 200))
    };
    learner.batch(&Vec::from_iter((0..1_000).map(wide)));
    (0..30).for_each(|number| _ = learner.batch(&pulls(&format!("tenant-{number}"), 1, at_ms)));
    let behind = learner.clone();
    front.proxy(move |method, path, body| match path {
        "/policy/parameters" | "/policy/report" => Response::new(500, ""),
        _ => Response::from(&behind, method, path, body),
    });
    let say = |line: &str| succeeds(&mut against(&Client::new(&front.url), &Vec::from_iter(line.split(' '))));

    let text = say("status");
    assert!(text.matches("wide-").count() == 400 && text.contains("and 33 more keys"), "{text}");
    let text = say("status --search TENANT-1 --limit 3");
    assert!(text.matches("tenant-1").count() == 3 && text.contains("and 8 more keys"), "{text}");
    assert!(say("status --search nothing").contains("No key matches"));
    let json: Value = serde_json::from_str(&say("status --json --limit 4")).unwrap();
    assert_eq!((json["keys"].as_object().unwrap().len(), &json["keys_left_out"]), (4, &json!(31)));
    for line in ["set --arm coming --new --off", "set --arm arm-7 --off", "set tenant-29 --arm small --pin"] {
        say(line);
    }
}

#[test]
fn idle_keys_are_deleted_on_request_only_and_make_room_for_new_arms() {
    let sandbox = Sandbox::new().set("BANDIT_MAX_ARMS", 1_202);
    let (learner, now) = (sandbox.serve(), now_ms());
    let old = (0..1_200).flat_map(|number| pulls(&format!("session-{number}"), 1, now - 3_600_000));
    learner.batch(&Vec::from_iter(old.chain(pulls("chat", 1, now))));
    learner.post("/policy/admin/reset", &json!({"key": "warm", "arm": "small"})).ok();
    let newcomer = completion("new", now, "large", 1.0);
    assert!(learner.send(&newcomer).refused(507, "arms_full").contains("learner delete --idle"));

    let delete =
        |flags: &str| against(&learner, &Vec::from_iter(["delete"].into_iter().chain(flags.split(' '))));
    let text = succeeds(&mut delete("--idle 30m --dry-run"));
    assert!(
        text.contains("session-0: would delete 1 arm, last used 2") && text.contains("Kept 1 key"),
        "{text}"
    );
    assert!(text.contains("would delete 1,200 keys and 1,200 arms"), "{text}");
    assert!(succeeds(&mut delete("--idle 30d")).contains("deleted 0 keys"));
    for (flags, words) in
        [("--idle 30", "with its unit"), ("chat --idle 30m", "--idle"), ("chat --dry-run", "--dry-run")]
    {
        fails(&mut delete(flags), 2, words);
    }
    assert_eq!(learner.pulls(), 1_201);
    assert_eq!(succeeds(&mut delete("--idle 30m")).matches(": deleted 1 arm").count(), 1_200);
    learner.kill();

    let learner = sandbox.serve();
    assert!(learner.keys().as_object().unwrap().keys().eq(["chat", "warm"]));
    learner.send(&newcomer).ok();
}

#[test]
fn a_failing_arm_that_a_full_learner_cannot_take_in_still_loses_its_traffic() {
    let sandbox = Sandbox::new().set("BANDIT_MAX_ARMS", 1);
    let learner = sandbox.serve();
    learner.batch(&completions("d", 300, now_ms()));
    let sidecar = sidecar(&learner.url, &[]);
    let is_dead_chosen = || {
        let decided = sidecar.post("/v1/decide", &json!({"key": "chat", "arms": ["small", "dead"]})).ok();
        if decided["arm"] == "dead" {
            sidecar
                .post("/v1/failure", &json!({"ticket": decided["ticket"], "arm": "dead", "attempt": 1}))
                .ok();
        } else {
            complete(&sidecar, &decided);
        }
        decided["arm"] == "dead"
    };
    let chosen = Vec::from_iter((0..600).map(|_| is_dead_chosen()));
    assert!(chosen[200..].iter().filter(|&&is_dead| is_dead).count() < 20);
    eventually("its failures are refused", || {
        learner.history()["refused"]["failed_attempt"]["arms_full"].is_u64()
    });
}
