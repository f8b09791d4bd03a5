//! Flips bits all over a small store: never a wrong answer, never a double count, and a repair that is sound.

use std::fs;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use super::{Filled, failed_check, id_of};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Type {
    Integer,
    Text,
    Bytes,
}

type Column = (&'static str, &'static str, Type);

/// All that an answer or a posterior depends on.
const COLUMNS: [Column; 14] = [
    ("reward_events", "row_id", Type::Integer),
    ("reward_events", "id", Type::Text),
    ("reward_events", "decision_at_ms", Type::Integer),
    ("reward_events", "marks", Type::Integer),
    ("reward_events", "record", Type::Bytes),
    ("key_states", "key", Type::Text),
    ("key_states", "state", Type::Bytes),
    ("schema_meta", "key", Type::Text),
    ("schema_meta", "value", Type::Text),
    ("writer", "sequence", Type::Integer),
    ("writer", "ts1_events", Type::Integer),
    ("writer", "ts2_events", Type::Integer),
    ("writer", "last_arm_id", Type::Integer),
    ("writer", "seal", Type::Text),
];

/// Flips one bit of a random row's column, and returns the statement that did it.
fn flip(sandbox: &Sandbox, (table, column, kind): Column, random: &mut ChaCha8Rng) -> String {
    let (mut sql, is_postgres) = (sandbox.sql(), sandbox.db.starts_with("postgres:"));
    let order = match table {
        "reward_events" => "row_id",
        "writer" => "token",
        _ => "key",
    };
    let versions =
        if table == "schema_meta" { "AND key NOT LIKE '%version' AND key NOT LIKE 'copy%'" } else { "" };
    let rows = format!("FROM {table} WHERE {column} IS NOT NULL {versions}");
    loop {
        let offset = random.random_range(0..sql.number(&format!("SELECT count(*) {rows}")));
        let row = format!("{order} = (SELECT {order} {rows} ORDER BY {order} LIMIT 1 OFFSET {offset})");
        let value = if kind == Type::Integer {
            let value = sql.number(&format!("SELECT {column} FROM {table} WHERE {row}"))
                ^ 1 << random.random_range(0..64);
            if column == "row_id"
                && sql.number(&format!("SELECT count(*) FROM {table} WHERE row_id = {value}")) > 0
            {
                continue;
            }
            value.to_string()
        } else {
            let as_bytes = match (is_postgres, kind) {
                (true, Type::Text) => format!("textsend({column})"),
                (true, _) => column.into(),
                (false, _) => format!("CAST({column} AS BLOB)"),
            };
            let mut bytes = sql.bytes(&format!("SELECT {as_bytes} FROM {table} WHERE {row}"));
            let place = random.random_range(0..bytes.len());
            bytes[place] ^= 1 << random.random_range(0..8);
            // PostgreSQL takes no such text through SQL.
            if is_postgres && kind == Type::Text && !(1..128).contains(&bytes[place]) {
                continue;
            }
            let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            match (is_postgres, kind) {
                (true, Type::Text) => format!("convert_from('\\x{hex}', 'UTF8')"),
                (true, _) => format!("'\\x{hex}'"),
                (false, Type::Text) => format!("CAST(x'{hex}' AS TEXT)"),
                (false, _) => format!("x'{hex}'"),
            }
        };
        let update = format!("UPDATE {table} SET {column} = {value} WHERE {row}");
        sql.execute(&update);
        return update;
    }
}

/// Damages a copy of the store in these columns. Each flip may cost one decision or one key.
fn suffer(filled: &Filled, columns: &[Column], random: &mut ChaCha8Rng) {
    let sandbox = Sandbox::new();
    sandbox.succeeds(&["copy", &filled.sandbox.db, &sandbox.db]);
    for &column in columns {
        println!("{:.200}", flip(&sandbox, column, random));
    }
    let flips_in = |table| columns.iter().filter(|column| column.0 == table).count();
    let assert_small_cost = || {
        let learner = sandbox.serve();
        let (keys, expected) = (learner.keys(), filled.keys.as_object().unwrap());
        let keys = keys.as_object().unwrap();
        // A lost family costs its keys what they borrowed, and nothing of their own.
        let own = |key: &Value| {
            let facts = |arm: &Value| ["pulls", "evidence_mass", "rating_mass"].map(|fact| arm[fact].clone());
            Vec::from_iter(
                key["arms"].as_object().unwrap().iter().map(|(name, arm)| (name.clone(), facts(arm))),
            )
        };
        for (name, key) in keys {
            let may_have_lost_family = name.starts_with("chat") && flips_in("key_states") > 0;
            assert!(
                expected[name] == *key || (may_have_lost_family && own(&expected[name]) == own(key)),
                "{name}"
            );
        }
        assert!(keys.len() + flips_in("key_states") >= expected.len());
        let mut refused: Vec<_> = filled.retry_all(&learner).into_iter().map(id_of).collect();
        refused.sort_unstable();
        refused.dedup();
        assert!(refused.len() <= flips_in("reward_events"), "{refused:?}");
        learner
    };
    failed_check(&sandbox);
    if columns.iter().all(|&(table, column, _)| table == "reward_events" && column != "row_id") {
        assert_small_cost().stop();
    } else if flips_in("reward_events") < columns.len() {
        sandbox.fails(&["serve"], "damaged");
    }
    sandbox.succeeds(&["repair"]);
    sandbox.succeeds(&["check"]);
    let learner = assert_small_cost();
    if let [_] = columns {
        let new = [completion("new", now_ms(), "a", 1.0), ts1("new", "a", 1.0)];
        for answer in learner.batch(&new) {
            assert!(answer["sequence"].as_u64() > Some(filled.events.len() as u64), "{answer}");
        }
    }
}

fn small_store() -> Filled {
    let mut events = mixed(7, 36, now_ms() - 1_000);
    events.extend((0..4).map(|number| ts1(&format!("old-{number}"), "a", 1.0)));
    Filled::new(Sandbox::sqlite(), events)
}

fn flip_bits(seed: u64, rounds: usize) {
    let (filled, mut random) = (small_store(), ChaCha8Rng::seed_from_u64(seed));
    for _ in 0..rounds {
        for column in COLUMNS.iter().chain(&COLUMNS[..5]) {
            suffer(&filled, &[*column], &mut random);
        }
        let several: Vec<_> = COLUMNS[..13].sample(&mut random, 4).copied().collect();
        suffer(&filled, &several, &mut random);
    }
}

/// The same in a SQLite file's own bytes, where a flip can also hit the pages' structure, or nothing that matters.
fn flip_bits_in_the_file(seed: u64, flips: usize) {
    let (filled, mut random) = (small_store(), ChaCha8Rng::seed_from_u64(seed));
    let original = fs::read(&filled.sandbox.db).unwrap();
    let rows_of_usage = |learner: &Client| learner.get("/policy/usage?from_ms=0").json["rows"].take();
    let usage = rows_of_usage(&filled.sandbox.serve());
    let in_use: Vec<_> = (0..original.len()).filter(|&place| original[place] != 0).collect();
    /// With the pointers to its rows. A flip there can cost the whole page.
    const PAGE_HEADER: usize = 8 + 2 * 40;
    let mut repairs = 0;
    for _ in 0..flips {
        let (sandbox, mut bytes) = (Sandbox::sqlite(), original.clone());
        let (place, bit) = (*in_use.choose(&mut random).unwrap(), random.random_range(0..8));
        println!("bit {bit} of byte {place}");
        bytes[place] ^= 1 << bit;
        fs::write(&sandbox.db, &bytes).unwrap();
        fs::write(sandbox.path("served.db"), &bytes).unwrap();
        let is_sound = run(&mut sandbox.command(&["check"])).0 == Some(0);
        match Process::try_start(&mut sandbox.command(&["serve", "--db", "served.db"]), None) {
            Ok(learner) if learner.get("/readyz").status == 200 => {
                assert_eq!(learner.keys(), filled.keys);
                let found = rows_of_usage(&learner);
                assert!(found == usage || (found.is_null() && !is_sound), "{found}");
                assert!(filled.retry_all(&learner).is_empty() || !is_sound);
            }
            Ok(learner) => assert!(!is_sound, "{}", learner.log()),
            Err(log) => assert!(!is_sound && !log.contains("panicked"), "{log}"),
        }
        match run(&mut sandbox.command(&["repair"])) {
            (Some(0), _) if is_sound => {}
            (Some(0), _) => {
                sandbox.succeeds(&["check"]);
                assert!(sandbox.rows() >= filled.events.len() as i64 - 2 || place % 4096 < PAGE_HEADER);
                filled.retry_all(&sandbox.serve());
                repairs += 1;
            }
            (code, output) => {
                println!("{output}");
                assert!(code == Some(1) && fs::read(&sandbox.db).unwrap() == bytes);
            }
        }
    }
    assert!(repairs > flips / 3, "{repairs}");
}

#[test]
fn a_flipped_bit_in_the_file_gives_no_wrong_answer() {
    flip_bits_in_the_file(1, 60);
}

#[test]
fn a_flipped_bit_anywhere_is_found_and_costs_one_decision_or_key_at_most() {
    flip_bits(1, 2);
}

#[test]
#[ignore = "takes minutes: cargo test many_flipped_bits -- --ignored"]
fn many_flipped_bits() {
    flip_bits(2, 30);
}

#[test]
#[ignore = "takes minutes: cargo test many_flipped_bits -- --ignored"]
fn many_flipped_bits_in_the_file() {
    flip_bits_in_the_file(2, 1_000);
}
