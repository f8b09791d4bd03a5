use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Instant, UNIX_EPOCH};

use pointsman_protocol::{Event, Signal};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::folder::FileKind;
use super::*;
use crate::Moment;
use crate::reward::Reward;
use crate::used_keys::UsedKeys;

fn folder(path: &Path, learners: &[&str]) -> Arc<Folder> {
    let learners: Vec<_> = learners.iter().map(ToString::to_string).collect();
    Arc::new(Folder::open(path, &learners).unwrap())
}

fn journal(scratch: &TempDir, learners: &[&str]) -> Journal {
    Journal::open(folder(scratch.path(), learners), 1).unwrap()
}

fn files(scratch: &TempDir) -> Vec<PathBuf> {
    fs::read_dir(scratch).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn event(id: usize) -> Event {
    Event {
        id: id.to_string().into(),
        decision_at_ms: Some(1),
        key: "chat".into(),
        composition: "default".into(),
        signal: Signal::completion("small", 0.1 + 0.2),
    }
}

/// Returns the rewards' numbers.
fn append(journal: &Journal, ids: impl IntoIterator<Item = usize>) -> Vec<u64> {
    let append = |id| {
        let reward = Reward::new(event(id), Moment { unix_ms: id as u64, ..Moment::now() });
        journal.append(&reward).unwrap();
        reward.number
    };
    ids.into_iter().map(append).collect()
}

fn recover(journal: &Journal) -> Vec<usize> {
    let rewards = journal.recover(usize::MAX).rewards;
    let ids: Vec<usize> = rewards.iter().map(|reward| reward.event.id.parse().unwrap()).collect();
    assert!(rewards.iter().zip(&ids).all(|(reward, id)| reward.event == event(*id)));
    ids
}

/// The text of a file of five rewards, and its name.
fn left_file(scratch: &TempDir) -> (PathBuf, Vec<u8>) {
    append(&journal(scratch, &["a"]), 0..5);
    let [path] = files(scratch).try_into().unwrap();
    (path.clone(), fs::read(path).unwrap())
}

#[test]
fn only_what_still_waits_is_recovered_and_then_nothing_is_left() {
    let scratch = TempDir::new().unwrap();
    let first = journal(&scratch, &["a"]);
    let numbers = append(&first, 0..6);
    first.settle(&[numbers[0], numbers[1], numbers[4]]);
    drop(first);
    for left in [&[2, 3, 5][..], &[3, 5], &[5]] {
        let next = journal(&scratch, &["a"]);
        let rewards = next.recover(usize::MAX).rewards;
        assert!(rewards.iter().map(|reward| reward.event.clone()).eq(left.iter().copied().map(event)));
        next.settle(&[rewards[0].number]);
    }
    assert_eq!(files(&scratch), [] as [PathBuf; 0]);
}

#[test]
fn a_file_goes_to_one_instance_with_a_learner_in_common_once_its_owner_is_gone() {
    let scratch = TempDir::new().unwrap();
    let [owner, stranger, heir, rival] =
        [&["a", "b"][..], &["c"], &["b", "c"], &["a"]].map(|it| journal(&scratch, it));
    append(&owner, 0..3);
    assert_eq!(recover(&heir), [0; 0]);
    drop(owner);
    assert_eq!(
        [recover(&stranger), recover(&heir), recover(&heir), recover(&rival)],
        [vec![], vec![0, 1, 2], vec![], vec![]]
    );
}

#[test]
fn a_file_cut_at_any_byte_gives_its_whole_lines_and_can_be_written_on() {
    let scratch = TempDir::new().unwrap();
    let (path, text) = left_file(&scratch);
    for length in (0..=text.len()).step_by(7) {
        fs::write(&path, &text[..length]).unwrap();
        let whole =
            text[..length].iter().filter(|byte| **byte == b'\n').count().saturating_sub(record::HEADER_LINES);
        let next = journal(&scratch, &["a"]);
        let recovered = next.recover(usize::MAX);
        assert_eq!((recovered.rewards.len(), recovered.damaged), (whole, 0), "{length}");
        next.settle(&recovered.rewards.iter().take(1).map(|reward| reward.number).collect::<Vec<_>>());
        drop(next);
        assert!(recover(&journal(&scratch, &["a"])).into_iter().eq(1..whole), "{length}");
    }
}

#[test]
fn a_flipped_bit_costs_at_most_the_lines_that_it_touches() {
    let scratch = TempDir::new().unwrap();
    let (path, text) = left_file(&scratch);
    for place in (0..text.len() - 1).filter(|place| place % 5 == 0 || text[*place] == b'\n') {
        let mut damaged = text.clone();
        damaged[place] ^= 1;
        fs::write(&path, damaged).unwrap();
        let recovered = journal(&scratch, &["a"]).recover(usize::MAX);
        let lost = 5 - recovered.rewards.len();
        assert!(
            lost <= 1 + usize::from(text[place] == b'\n') && (lost == 0 || recovered.damaged == 1),
            "{place}"
        );
    }
}

#[test]
fn a_few_rewards_that_stay_do_not_hold_the_space_of_those_that_went() {
    let scratch = TempDir::new().unwrap();
    let first = journal(&scratch, &["a"]);
    for round in 0..50 {
        first.settle(&append(&first, round * 400..(round + 1) * 400)[1..]);
        first.maintain();
        let bytes: u64 = files(&scratch).iter().map(|path| path.metadata().unwrap().len()).sum();
        assert!(bytes < 200_000, "{bytes} in round {round}");
    }
    drop(first);
    assert!(recover(&journal(&scratch, &["a"])).into_iter().eq((0..50).map(|round| round * 400)));
}

#[test]
fn files_are_taken_over_only_while_there_is_room() {
    let scratch = TempDir::new().unwrap();
    (0..3).for_each(|_| _ = append(&journal(&scratch, &["a"]), 0..10));
    let heir = journal(&scratch, &["a"]);
    assert_eq!([0, 11, 11].map(|room| heir.recover(room).rewards.len()), [0, 20, 10]);
}

#[test]
fn a_deleted_folder_is_written_again() {
    let scratch = TempDir::new().unwrap();
    let first = journal(&scratch, &["a"]);
    append(&first, 0..3);
    fs::remove_dir_all(&scratch).unwrap();
    (0..2).for_each(|_| first.maintain());
    drop(first);
    assert_eq!(recover(&journal(&scratch, &["a"])), [0, 1, 2]);
}

#[test]
fn only_old_files_of_dead_strangers_are_cleared_away() {
    let scratch = TempDir::new().unwrap();
    let alive = journal(&scratch, &["other"]);
    append(&alive, [0]);
    append(&journal(&scratch, &["other"]), [1]);
    append(&journal(&scratch, &["a"]), [2]);
    fs::write(scratch.path().join("notes.rewards"), "not a gateway's").unwrap();
    files(&scratch).iter().for_each(|path| File::open(path).unwrap().set_modified(UNIX_EPOCH).unwrap());
    append(&journal(&scratch, &["other"]), [3]);

    assert_eq!(recover(&journal(&scratch, &["a"])), [2]);
    drop(alive);
    assert_eq!(recover(&journal(&scratch, &["other"])), [0, 3]);
    assert!(scratch.path().join("notes.rewards").exists());
}

#[test]
fn a_later_releases_file_is_left_alone() {
    let scratch = TempDir::new().unwrap();
    let path = folder(scratch.path(), &["a"]).file_path(1, FileKind::Rewards);
    for (format, event_version) in [(2, 1), (1, 999)] {
        let header =
            format!(r#"{{"header":{{"format":{format},"event_version":{event_version},"learners":["a"]}}}}"#);
        fs::write(&path, record::frame(|line| line.extend(header.bytes()))).unwrap();
        recover(&journal(&scratch, &["a"]));
        assert!(path.exists());
    }
}

#[test]
fn a_recovered_reward_keeps_its_age_but_gets_a_few_minutes() {
    let minutes = |count: u64| Duration::from_secs(count * 60);
    for (age, left) in [(10, 20), (600, 5)] {
        let reward = Reward::recovered(event(0), Moment::now().unix_ms - age * 60_000);
        let is_past = |wait| reward.is_past(minutes(30), Instant::now() + minutes(wait));
        assert!(!is_past(left - 1) && is_past(left));
    }
}

#[test]
fn updates_add_up_and_are_saved_whenever_more_than_the_clock_changes() {
    let scratch = TempDir::new().unwrap();
    let following = Arc::new(Following::new(UsedKeys::new(10, "default".into())));
    let file = |learners| ParametersFile::new(folder(scratch.path(), learners), following.clone());
    let key = json!({"semantics": "ts2", "composition": "default", "arms": {}});
    let save = |file: &ParametersFile, now_ms: u64, keys: Value, removed: &[&str], controls: Value| {
        let history = json!({"clock": {"now_ms": now_ms}});
        let update = json!({"cursor": "", "full": false, "keys": keys, "removed": removed, "controls": controls, "history": history});
        file.offer(&serde_json::from_value(update).unwrap());
        file.save_blocking() > 0
    };
    let writer = file(&["a", "b"]);
    following.note(&"chat".into());
    assert!(save(&writer, 1, json!({"chat": key, "code": key}), &[], json!([])));
    assert!(!save(&writer, 2, json!({}), &["never-held"], Value::Null));
    assert!(save(&writer, 3, json!({}), &[], json!([{"arm": "large", "field": "off", "value": true}])));
    assert!(save(&writer, 4, json!({}), &["code"], Value::Null));

    let restarted = file(&["a", "b"]);
    restarted.load().unwrap();
    assert!(save(&restarted, 5, json!({"draw": key}), &[], Value::Null));
    let (saved, _) = file(&["b"]).load().unwrap();
    assert!(saved.keys.keys().eq(["chat", "draw"]) && saved.used == ["chat"] && !saved.controls.is_empty());
    assert!(file(&["c"]).load().is_none());

    let [path] = files(&scratch).try_into().unwrap();
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("draw", "drew")).unwrap();
    assert!(writer.load().is_none());
}
