//! Where cases come from.

use serde_json::json;

use super::evals::{eval, obedient};
use crate::probe_site;

#[test]
fn a_table_gives_the_same_cases_however_it_was_saved() {
    let (site, model) = (probe_site(""), obedient());
    site.configure(&model.config());
    let cases = "[[variants]]\ntable = \"订单 表.txt\"\nname = \"{{code}}\"\ninput = \"Say {{ Text }}\"\nexpect = { contains = [\"{{text}}\", \"{{also}}\"], max_calls = \"{{calls}}\" }";
    let plain = "code,text,also,calls\n007,\"你好, \"\"Ann\"\"\",,0\n8,\"two\nlines\",Say,1\n";
    let utf16 = |text: &str| -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
    };
    let semicolons = "sep=;\nCode ; TEXT;also;calls\n007;\"你好, \"\"Ann\"\"\";;0\n8;\"two\nlines\";Say;1\n;;;\n\n";
    let lines = "{\"code\": \"007\", \"text\": \"你好, \\\"Ann\\\"\", \"calls\": 0}\r\n\r\n{\"Code\": 8, \"text\": \"two\\nlines\", \"also\": \"Say\", \"calls\": 1}";
    let saved: [Vec<u8>; 5] = [
        plain.into(),
        format!("\u{feff}{}", plain.replace('\n', "\r\n")).into(),
        semicolons.into(),
        utf16(&semicolons.replace("sep=;\n", "").replace(';', "\t")),
        lines.into(),
    ];

    let read = saved.map(|bytes| {
        site.write("订单 表.txt", bytes);
        json!(
            eval(&site, cases, 0)["cases"]
                .as_array()
                .unwrap()
                .iter()
                .map(|case| [&case["name"], &case["digest"]])
                .collect::<Vec<_>>()
        )
    });

    assert_eq!([&read[0][0][0], &read[0][1][0]], ["007", "8"]);
    assert!(read.iter().all(|cases| *cases == read[0]), "{read:?}");
    for (table, said) in [
        (&b"code,text,also,calls\n1,a,b,2\n2,one, two,b,2\n"[..], "订单 表.txt:3"),
        (b"code,txt,also,calls\n1,a,b,2\n", "did you mean `txt`"),
        (b"code,text,also,calls\n1,\xc4\xe3\xba\xc3,b,2\n", "save it as UTF-8"),
        (b"code,text,also,calls\n1,a,b,many\n", "this row makes no case"),
        (b"code,text,also,calls\n1,a,b,\"2\n2,a,b,2\n", "订单 表.txt:2"),
    ] {
        site.write("订单 表.txt", table);
        site.host(["eval", "cases.toml"]).exits(2).says(said);
    }
}

#[test]
fn drawn_cases_run_and_hold_no_secret_or_personal_detail() {
    let (site, model) = (probe_site("").with_variable("KEY", "zq9-model-key"), obedient());
    site.configure(&format!(
        "{}api_key_env = \"KEY\"\n[grants.sql]\nsql.main.path = \"shop.db\"",
        model.config()
    ));
    let table =
        "CREATE TABLE c (customer, total, note); INSERT INTO c VALUES ('Ann Lee', 1250, NULL)";
    rusqlite::Connection::open(site.path("shop.db")).unwrap().execute_batch(table).unwrap();
    let details = [
        "ann.lee@corp.example",
        "13812345678",
        "11010519491231002X",
        "4111 1111 1111 1111",
        "+44 20 7946 0958",
        "10.2.3.4",
        "zq9-model-key",
        "hunter22",
        "Ann Lee",
        "tester",
        "王小明",
    ];
    site.write(
        "data/ann.lee@corp.example",
        format!(
            "电话13812345678，{}. password: hunter22. On 2026-03-01, 1250 went to Ann Lee.",
            details[2..].join(", ")
        ),
    );
    let calls = json!([["probe_read_text", {"path": "/data/ann.lee@corp.example"}], ["sql_query", {"sql": "SELECT * FROM c"}], ["probe_append", {"path": "/data/x", "text": "x"}]]);
    site.host(["run", "--session", "ann-lee", &calls.to_string()]).exits(3);
    site.host(["deny", "ann-lee"]).exits(0);
    site.value("probe_append", json!({"path": "/data/x", "text": "a single call"}));

    let drawn = site.host(["cases", "--last", "9", "--replace", "王小明"]).exits(0).stdout;

    assert!(details.iter().chain(&["ann-lee"]).all(|detail| !drawn.contains(detail)), "{drawn}");
    assert!(drawn.contains("On 2026-03-01, 1250 went to [person-"), "{drawn}");
    let results = eval(
        &site,
        &format!("{drawn}\n[shared.expect]\ncontains = [1250, \"[phone-1]\", \"refused\"]"),
        0,
    );
    assert_eq!(results["cases"][0]["runs"][0]["problems"], json!([]));
    assert_eq!(results["scores"]["tool_choice"]["mean"], 1.0);
}
