//! What open streams may hold.

use std::sync::mpsc::channel;

use super::upstream::{OpenCall, chunk, event};
use super::*;

#[test]
fn an_open_stream_holds_little_and_lets_go_of_its_prompt() {
    const STREAMS: u64 = 130;
    let rig = Rig::start(&[]);
    rig.first.will(|call| {
        call.stream(&[event(&chunk("begun", None))]);
        call.stall();
    });
    let open = |_| {
        let mut call = OpenCall::send(&rig.proxy, &question_with(true, "prompt", "x".repeat(300_000).into()));
        assert!(call.reads("begun"));
        call
    };
    // The first connections get the few large read buffers that there are.
    let _first: Vec<_> = (0..STREAMS).map(open).collect();
    let before = rig.proxy.memory("VmRSS");
    let _calls: Vec<_> = (0..STREAMS).map(open).collect();
    let each = rig.proxy.memory("VmRSS").saturating_sub(before) / STREAMS;
    assert!(each < 100_000, "{each} bytes for a stream");
}

#[test]
fn a_client_that_stops_reading_slows_its_upstream_and_is_then_dropped() {
    let (rig, (cut_off, has_been_cut_off)) = (Rig::start(&[]), channel());
    rig.first.will(move |call| {
        let piece = event(&chunk(&"x".repeat(10_000), None));
        call.stream(&[]);
        while !call.is_cut_off {
            call.send(&piece);
        }
        cut_off.send(()).unwrap();
    });
    let before = rig.proxy.memory("VmHWM");
    let _call = OpenCall::send(&rig.proxy, &question(true));
    has_been_cut_off.recv_timeout(PATIENCE).unwrap();
    assert!(rig.proxy.memory("VmHWM") < before + 10_000_000);
    assert_eq!(rig.attempts("first", "provider"), 0);
}
