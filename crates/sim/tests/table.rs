//! Tables as people save them.

use pointsman_sim::Table;

#[test]
fn saved_forms_read_as_the_clean_one() {
    let clean = Table::parse(b"context,item,a,b\nchat,1,0.25,1\ncode,2,0,0.07\nchat,3,1,0\n").unwrap();
    for saved in [
        "\u{feff}context,item,a,b\r\nchat,1,0.25,1\r\ncode,2,0,0.07\r\nchat,3,1,0",
        "sep=;\ncontext;item;a;b\nchat;1;0,25;1\ncode;2;0;0,07\nchat;3;1;0\n",
        "Results, May,,,\n,,,\nCONTEXT,Item,a,b,\n\nChat,1,25%,TRUE,\n,,,\ncode,2,false,7%,\n chat ,3,1.00,0,\n",
        "\tcontext\ta\tb\r0\tchat\t\"0,25\"\t1\r1\tcode\t0\t7E-2\r2\tchat\t1\t0\r",
    ] {
        assert_eq!(Table::parse(saved.as_bytes()).as_ref(), Ok(&clean), "{saved}");
    }
}

#[test]
fn a_column_of_words_is_skipped() {
    assert_eq!(Table::parse(b"prompt,a,b\n\"Why, then?\",1,0\n").unwrap().skipped(), ["prompt"]);
}

#[test]
fn a_refusal_names_the_place_and_the_cause() {
    for (table, cause) in [
        (&b""[..], "no results"),
        (b"a,b\n", "no results"),
        (b"0,1\n1,1\n", "row 1 holds results, but no header"),
        (b"a,b\n0,1,1\n1,1,0\n", "row 2 holds results, but no header"),
        (b"item,a\nx,1\n", "row 1 names 1 columns"),
        (b"a,b,A\n1,1,1\n", "row 1, column 3: the header already has"),
        (b"a,b\r\n1,1\r\n\r\n0,85\r\n", "row 4, column 2 (\"b\"): \"85\" is not a result"),
        (b"a,b\n1,NaN\n", "row 2, column 2 (\"b\"): \"NaN\" is not a result"),
        (b"a,b\n1,\x1b[2J\n1,1\n", "\"\\u{1b}[2J\" is not a result"),
        (b"a,b\n1,1\n1\n", "row 3, column 2 (\"b\"): the result is missing"),
        (b"a,b\n1,1\n1,1\n0,5,1\n", "row 4, column 2"),
        (b"a,b\n1,1\n1,1\n0,1,1\n", "row 4, column 3: \"1\" has no name"),
        (b"item,a,b\n1,1,0\nAverage,1,0\n", "row 3, column 1: \"Average\" looks like a summary"),
        (b"item,a,b\ncaf\xe9,1,0\n", "row 2 is not UTF-8"),
    ] {
        let message = Table::parse(table).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
