//! Tickets, envelopes and the memo, across sidecars and restarts.

use std::os::unix::fs::PermissionsExt;

use super::front::Front;
use super::*;

#[test]
fn a_rating_by_memo_at_one_sidecar_and_by_envelope_at_another_counts_once() {
    let sandbox = Sandbox::new();
    let learner = sandbox.serve();
    let (deciding, other) = (sidecar(&learner.url, &[]), sidecar(&learner.url, &[]));
    let decided = decide(&deciding);
    let (by_envelope, by_id) = (
        thumbs_up("envelope", &complete(&deciding, &decided)),
        thumbs_up("decision_id", &decided["decision_id"]),
    );
    deciding.post("/v1/feedback", &by_id).ok();
    other.post("/v1/feedback", &by_envelope).ok();
    [&deciding, &other].into_iter().for_each(|sidecar| await_delivery(sidecar));

    assert_eq!([metric(&deciding, "rewards_delivered"), metric(&other, "rewards_delivered")], [2.0, 1.0]);
    assert_eq!(learner.parameters()["sequence"], 2);
    assert_eq!(learner.keys()["chat"]["arms"][decided["arm"].as_str().unwrap()]["rating_mass"], 1.0);
}

#[test]
fn what_was_altered_or_is_of_another_kind_is_refused() {
    let sidecar = sidecar(&Front::new().url, &[]);
    let decided = decide(&sidecar);
    let (envelope, another) = (complete(&sidecar, &decided), complete(&sidecar, &decide(&sidecar)));
    let [[version, claims, signature], [_, other_claims, _], [_, ticket_claims, ticket_signature]] =
        [&envelope, &another, &decided["ticket"]].map(|text| {
            <[&str; 3]>::try_from(text.as_str().unwrap().split('.').collect::<Vec<_>>()).unwrap()
        });
    for bad in [
        json!(format!("{version}.{other_claims}.{signature}")),
        json!(format!("v2.{claims}.{signature}")),
        json!(format!("{version}.{ticket_claims}.{ticket_signature}")),
        decided["ticket"].clone(),
        json!(""),
    ] {
        sidecar.post("/v1/feedback", &thumbs_up("envelope", &bad)).refused(401, "bad_envelope");
    }
    sidecar.post("/v1/completion", &json!({"ticket": envelope})).refused(401, "bad_ticket");
    sidecar.post("/v1/feedback", &thumbs_up("envelope", &envelope)).ok();
}

#[test]
fn envelopes_and_the_memo_expire_but_tickets_do_not() {
    let nowhere = Front::new();
    let (brief, patient) =
        (sidecar(&nowhere.url, &["--decision-memory-ttl-min", "0.005"]), sidecar(&nowhere.url, &[]));
    let decided = decide(&brief);
    let envelope = &brief.post("/v1/envelope", &json!({"ticket": decided["ticket"]})).ok()["envelope"];
    for (feedback, status, reason) in [
        (thumbs_up("envelope", envelope), 410, "envelope_expired"),
        (thumbs_up("decision_id", &decided["decision_id"]), 503, "store_unavailable"),
    ] {
        eventually("it expires", || brief.post("/v1/feedback", &feedback).status != 202);
        brief.post("/v1/feedback", &feedback).refused(status, reason);
    }
    patient.post("/v1/feedback", &thumbs_up("envelope", &complete(&brief, &decided))).ok();
}

#[test]
fn a_rotated_secret_opens_what_the_old_one_signed() {
    let (nowhere, new_secret) = (Front::new(), SECRET.to_uppercase());
    let [old, both, new] = [SECRET, &format!("{new_secret},{SECRET}"), &new_secret]
        .map(|secrets| sidecar(&nowhere.url, &["--envelope-secret", secrets]));
    let decided = decide(&old);
    let [by_old, by_both] = [&old, &both].map(|sidecar| thumbs_up("envelope", &complete(sidecar, &decided)));
    let statuses =
        |feedback| [&old, &both, &new].map(|sidecar| sidecar.post("/v1/feedback", feedback).status);
    assert_eq!([statuses(&by_old), statuses(&by_both)], [[202, 202, 401], [401, 202, 202]]);
}

#[test]
fn a_generated_secret_is_private_and_survives_a_restart() {
    let (nowhere, sandbox) = (Front::new(), Sandbox::sqlite());
    let mut command = sidecar_command(&nowhere.url, &[]);
    command.env_remove("GATEWAY_ENVELOPE_SECRET").current_dir(sandbox.path(""));
    let first = Process::start(&mut command);
    let envelope = complete(&first, &decide(&first));
    let file = sandbox.path("gateway.secret");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!first.log().contains(std::fs::read_to_string(file).unwrap().trim()));
    first.kill();
    Process::start(&mut command).post("/v1/feedback", &thumbs_up("envelope", &envelope)).ok();
}
