//! Tables as evaluation tools and people save them.

use pointsman_sim::{Layout, Table};

const CLEAN: &str = "context,item,a,b\nchat,1,0.25,1\ncode,2,0,0.07\nchat,3,1,0\n";

#[track_caller]
fn read(text: &str, layout: &Layout) -> Table {
    Table::read(text.as_bytes(), layout).unwrap_or_else(|error| panic!("{error}:\n{text}")).0
}

#[track_caller]
fn plain(text: &str) -> Table {
    read(text, &Layout::default())
}

fn with(change: impl FnOnce(&mut Layout)) -> Layout {
    let mut layout = Layout::default();
    change(&mut layout);
    layout
}

#[test]
fn every_shape_reads_as_the_clean_one() {
    for saved in [
        "\u{feff}context,item,a,b\r\nchat,1,0.25,1\r\ncode,2,0,0.07\r\nchat,3,1,0",
        "sep=;\ncontext;item;a;b\nchat;1;0,25;1\ncode;2;0;0,07\nchat;3;1;0\n",
        "Results, May,,,\n,,,\nCONTEXT,Item,a,b,\n\nChat,1,25%,TRUE,\n,,,\ncode,2,false,7%,\n chat ,3,１.00,0,\n",
        "\tcontext\ta\tb\r0\tchat\t\"0,25\"\t1\r1\tcode\t0\t7E-2\r2\tchat\t1\t0\r",
        "b_score,question,eval_name,sampleId,a_score,temperature\n0,\"Why, then?\",chat,0,1,0\n0.07,How,code,1,0,1\n1,Who,chat,1,0.25,0\n",
        "context,a,is_hard,b,reviewed\nchat,0.25,True,1,yes\ncode,0,False,0.07,yes\nchat,1,False,0,no\n",
        "id,category,question_id,model,correct\n1,chat,1,a,0.25\n2,code,1,a,0\n3,chat,2,a,1\n4,chat,2,b,0\n5,chat,1,b,1\n6,code,1,b,0.07\n",
        r#"{"task":"chat","scores":{"a":0.25,"b":true}}
           {"task":"code","scores":{"b":0.07,"a":0}}

           {"task":"chat","scores":{"a":1,"b":0},"note": NaN}"#,
    ] {
        assert_eq!(plain(saved), plain(CLEAN), "{saved}");
    }
}

#[test]
fn measures_are_read_in_their_units_and_go_to_their_models() {
    let wide = plain(
        "id,gpt,gpt-mini,gpt-mini|total_cost,gpt|total_cost,latency_s_gpt,gpt-mini Latency (ms)\n1,1,0,$0.25,2,1.5,40\n",
    );
    let long = plain(
        r#"{"prompt":"p","model":"gpt-mini","pass":false,"usage":{"cost":0.25},"latencyMs":40}
           {"prompt":"p","model":"gpt","pass":true,"usage":{"cost":2},"latencyMs":1500}"#,
    );
    assert_eq!(wide, long);
    assert_ne!(wide, plain("gpt,gpt-mini\n1,0\n"));
}

#[test]
fn a_column_that_counts_up_is_an_index_whatever_its_name() {
    let rows = |index: fn(u8) -> String| String::from_iter((0..6).map(|row| format!("{}1,0\n", index(row))));
    let indexed = format!("k,a,b\n{}", rows(|row| format!("{row},")));
    assert_eq!(plain(&indexed), plain(&format!("a,b\n{}", rows(|_| String::new()))));
}

#[test]
fn promptfoos_exports_are_read_and_its_errors_left_out() {
    let current = "Description,topic,[a] ask,Status,Score,Named Scores,Metric: tone,Comment,[b] ask,Status,Score,Comment\n\
                   one,chat,7,PASS,1.00,,0.5,,yes,FAIL,0.00,\ntwo,chat,,ERROR,0.00,,,,no,PASS,1.00,\n";
    let older =
        "topic,[a] ask,Comment,[b] ask,Comment\nchat,[PASS] 7,,[FAIL] yes,\nchat,[ERROR] down,,[PASS] no,\n";
    for export in [current, older] {
        let (table, reading) = Table::read(export.as_bytes(), &Layout::default()).unwrap();
        assert_eq!((table, reading.left_out), (plain("context,a,b\nchat,1,0\n"), 1));
    }
    let two_prompts = plain("q,[a] short,Status,[a] long,Status\nwhy,x,PASS,y,FAIL\n");
    assert_eq!(two_prompts.models(), ["[a] long", "[a] short"]);
}

#[test]
fn a_few_gaps_are_left_out_and_told() {
    let gappy = format!("{CLEAN}chat,4,,1\ncode,5,1,timeout\n");
    let (table, reading) = Table::read(gappy.as_bytes(), &Layout::default()).unwrap();
    assert_eq!((table, reading.left_out), (plain(CLEAN), 2));
    assert!(reading.notes[0].starts_with("Left out 2 of 5 prompts"), "{reading:?}");

    let long = "id,model,score,error,cost\n1,a,1,,2\n1,b,0,429,1\n1,b,1,,\n2,a,0,,4\n2,b,0,,3\n3,a,1,,9\n";
    assert_eq!(plain(long), plain("a,b,a_cost,b_cost\n1,1,2,3\n0,0,4,3\n"));
    assert_eq!(plain("a,b,a_cost\n1,0,2\n"), plain("a,b\n1,0\n"));
}

#[test]
fn what_could_be_read_two_ways_is_refused_with_the_flag_that_settles_it() {
    let name = |name: &str| Some(name.to_string());
    let passages = String::from_iter((0..30).map(|row| format!("passage {row},1,0\n")));
    for (table, flag, layout, meant) in [
        ("a,b\n10,1\n-1,3\n", "--scale 1..10", with(|it| it.scale = Some([1.0, 10.0])), "a,b\n1,0\n"),
        ("a,b,year\n1,0,2024\n", "--ignore", with(|it| it.ignore = vec!["Year".into()]), "a,b\n1,0\n"),
        (
            "task,topic,a,b\nx,y,1,0\n",
            "--context",
            with(|it| it.context = name("topic")),
            "context,a,b\ny,1,0\n",
        ),
        ("a,low-cost\n1,0\n", "--models", with(|it| it.models = vec!["a".into(), "low-cost".into()]), ""),
        (
            "id,model,score,pass\n1,a,1,0\n1,b,0,0\n",
            "--result",
            with(|it| it.result = name("score")),
            "a,b\n1,0\n",
        ),
        ("k,model,score\nx,a,1\nx,b,0\n", "--id", with(|it| it.id = vec!["k".into()]), "a,b\n1,0\n"),
        (
            "id,who,score\n1,a,1\n1,b,0\n",
            "--model-column",
            with(|it| it.model_column = name("who")),
            "a,b\n1,0\n",
        ),
        (
            "a,b,a_latency,b_latency\n1,0,2,3\n",
            "--latency-unit",
            with(|it| it.latency_unit_ms = Some(1e3)),
            "a,b,a_ms,b_ms\n1,0,2000,3000\n",
        ),
        (
            "[a] p,Status,Score,[b] p,Status,Score\nx,PASS,0.50,y,FAIL,0.00\n",
            "--result",
            with(|it| it.result = name("score")),
            "a,b\n0.5,0\n",
        ),
        (&format!("context,a,b\n{passages}"), "--context none", with(|it| it.context = name("none")), ""),
    ] {
        let message = Table::read(table.as_bytes(), &Layout::default()).unwrap_err().to_string();
        assert!(message.contains(flag), "{message}");
        let settled = read(table, &layout);
        assert_eq!(settled.models().len(), 2, "{table}");
        assert!(meant.is_empty() || settled == plain(meant), "{table}");
    }
}

#[test]
fn a_flag_that_picks_no_column_is_refused() {
    let typo = || Some("cots".to_string());
    let layouts = [
        with(|it| it.cost = typo()),
        with(|it| it.latency = typo()),
        with(|it| it.result = typo()),
        with(|it| it.context = typo()),
        with(|it| it.model_column = typo()),
    ];
    for table in [
        "a,b,a_cost,b_cost\n1,0,2,3\n",
        "id,model,score\n1,a,1\n1,b,0\n",
        "[a] p,Status,[b] p,Status\nx,PASS,y,FAIL\n",
    ] {
        for layout in &layouts {
            let message = Table::read(table.as_bytes(), layout).unwrap_err().to_string();
            assert!(message.contains("names \"cots\""), "{message}");
        }
    }
}

#[test]
fn a_refusal_names_the_place_and_the_cause() {
    for (table, cause) in [
        (&b""[..], "no results"),
        (b"a,b\n", "no results"),
        (b"id,model,score,price_per_1m_tokens\n1,a,1,0.15\n1,b,0,5\n", "a price for tokens"),
        (b"id,a,b\n1,1,0\n2,0,0\n,0.5,0\n", "row 4, column 2: \"0.5\" looks like a summary"),
        (b"a,b,c\n1,0,1\n1,0,N/A\n0,1,N/A\n1,1,n/a\n", "\"c\" lacks 3"),
        (b"0,1\n1,1\n", "row 1 holds results, but no header"),
        (b"a,b\n0,1,1\n1,1,0\n", "row 2 holds results, but no header"),
        (b"id,who,score,correct\n1,a,1,1\n1,b,0,0\n", "\"score\" holds results, but of no named model"),
        (b"item,a\nx,1\n", "has those of [\"a\"]"),
        (b"a,b,A\n1,1,1\n", "column 3: the header already has"),
        (b"a,b\r\n1,1\r\n\r\n0,85\r\n", "row 4, column 2 (\"b\"): \"85\" is not a result"),
        (b"a,b\n1,1\n1\n0\n", "only 1 of 3 prompts have a result for every model, and \"b\" lacks 2"),
        (b"a,b\n1,1\n1,1\n0,1,1\n", "row 4, column 3: \"1\" has no name"),
        (b"item,a,b\n1,1,0\nAverage,1,0\n", "row 3, column 1: \"Average\" looks like a summary"),
        (b"item,a,b\ncaf\xe9,1,0\n", "row 2 is not UTF-8"),
        (
            b"a,b,a_ms,b_ms\n1,0,\"1,250\",3\n",
            "row 2, column 3 (\"a_ms\"): \"1,250\" is not plainly a number",
        ),
        (b"a,b,a_cost,b_cost\n1,0,-2,3\n", "\"-2\" is not plainly a number"),
        (b"id,model,score\n1,a,1\n1,b,1\n1,a,0\n", "rows 2 and 4 both hold a result of \"a\""),
        (b"{\"a\":1,\"b\":0}\n{\"a\":\n", "row 2 is not a JSON object"),
    ] {
        let message = Table::read(table, &Layout::default()).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
