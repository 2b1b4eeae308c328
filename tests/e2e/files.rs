//! The `files` plugin: both the committed component that the host embeds, and one built afresh.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};

use host_testkit::Site;
use serde_json::{Value, json};

use crate::site;

fn with_each_build(test: impl Fn(&Site, &dyn Fn(&str) -> String)) {
    crate::with_each_build(
        "files",
        "dirs.workspace = { path = \"data\", access = \"write\" }",
        test,
    );
}

fn numbered(lines: std::ops::RangeInclusive<u32>) -> String {
    lines.map(|number| format!("line {number}\n")).collect()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn list_is_ordered_bounded_and_survives_a_name_that_is_not_utf8() {
    with_each_build(|site, tool| {
        site.write("data/b/日志 1.log", "abc");
        site.write("data/a.txt", "");
        let entries = json!([{"path": "a.txt", "bytes": 0}, {"path": "b/"}, {"path": "b/日志 1.log", "bytes": 3}]);
        assert_eq!(site.value(&tool("list"), json!({"depth": 2})), json!({"entries": entries}));

        (0..250).for_each(|number| site.write(&format!("data/many/{number:03}"), ""));
        fs::write(site.path("data/many").join(OsStr::from_bytes(b"\xc8\xd5")), "").unwrap();
        let first = site.value(&tool("list"), json!({"path": "/workspace/many"}));
        assert!(first["entries"][0]["note"].as_str().unwrap().contains("not UTF-8"), "{first}");
        assert_eq!(first["more"], "more entries follow: repeat with offset=200");
        let rest = site.value(&tool("list"), json!({"path": "many", "offset": 200}));
        assert_eq!(
            (rest["entries"].as_array().unwrap().len(), &rest["entries"][50]["path"]),
            (51, &json!("many/249"))
        );
    });
}

#[test]
fn read_gives_a_range_and_says_how_to_get_the_rest() {
    with_each_build(|site, tool| {
        site.write("data/a", numbered(1..=20_000));
        let read = |arguments: Value| site.value(&tool("read"), arguments);

        let range =
            json!({"start_line": 15_000, "end_line": 15_001, "text": numbered(15_000..=15_001)});
        assert_eq!(read(json!({"path": "a", "start_line": 15_000, "end_line": 15_001})), range);
        assert_eq!(read(json!({"path": "a", "start_line": -2}))["text"], numbered(19_999..=20_000));
        let more = "the file goes on: repeat with start_line=501";
        assert_eq!(
            read(json!({"path": "a"})),
            json!({"start_line": 1, "end_line": 500, "text": numbered(1..=500), "more": more})
        );
        site.call(&tool("read"), json!({"path": "a", "start_line": 20_001}))
            .exits(0)
            .says("the file has 20000 lines");
        site.error("not_found", &tool("read"), json!({"path": "b"}));
        site.error("invalid_input", &tool("read"), json!({"path": "."}));
        site.error("denied", &tool("read"), json!({"path": "../host.toml"}));
    });
}

#[test]
fn a_line_too_long_for_one_answer_can_be_read_in_parts() {
    with_each_build(|site, tool| {
        let line = "日".repeat(15_000);
        site.write("data/a", &line);

        let first = site.value(&tool("read"), json!({"path": "a"}));
        assert_eq!(first["more"], "this line goes on: repeat with start_line=1, offset=32766");
        let rest = site.value(&tool("read"), json!({"path": "a", "offset": 32_766}));
        assert_eq!(
            format!("{}{}", first["text"].as_str().unwrap(), rest["text"].as_str().unwrap()),
            line
        );
    });
}

#[test]
fn search_covers_a_tree_with_context_and_says_what_it_skipped() {
    with_each_build(|site, tool| {
        site.write("data/a.log", "one\nERROR two\nthree\nfour\n");
        site.write("data/sub/b.txt", "error five");
        site.write("data/core", b"ERROR\0");
        site.shell("mkfifo data/pipe && ln -s ../host.toml data/out && ln -s . data/loop").exits(0);

        let lines = json!([{"line": 1, "context": "one"}, {"line": 2, "text": "ERROR two"}, {"line": 3, "context": "three"}]);
        let notes = [
            "core skipped: binary; give its path to search it",
            "loop skipped: a link to a folder; give its path to look inside",
            "out skipped: a link that leads outside the workspace",
            "pipe skipped: not a regular file",
        ];
        let files = json!([{"path": "a.log", "lines": lines}, {"path": "sub/b.txt", "lines": [{"line": 1, "text": "error five"}]}]);
        assert_eq!(
            site.value(&tool("search"), json!({"pattern": "(?i)^error", "context": 1})),
            json!({"files": files, "notes": notes})
        );
        for glob in ["*.txt", "**/*.txt", "sub/**/*.txt", "*.{txt,md}"] {
            let found = site.value(&tool("search"), json!({"pattern": "(?i)error", "glob": glob}));
            assert_eq!(found["files"], json!([files[1]]), "{glob}");
        }
        assert_eq!(
            site.call(&tool("search"), json!({"pattern": "FATAL"})).exits(0).json()["status"],
            "no_match"
        );
        site.error("invalid_input", &tool("search"), json!({"pattern": "("}));
    });
}

#[test]
fn search_is_bounded_and_can_be_continued() {
    with_each_build(|site, tool| {
        site.write("data/a", numbered(1..=150));
        site.write("data/wide", format!("{}needle{}", "x".repeat(100_000), "y".repeat(100_000)));

        let first = site.value(&tool("search"), json!({"pattern": "line"}));
        assert_eq!(
            first["more"],
            "more matches follow, from a line 101: narrow the search, or repeat with offset=100"
        );
        let rest = site.value(&tool("search"), json!({"pattern": "line", "offset": 100}));
        assert_eq!(
            (&rest["files"][0]["lines"][0]["line"], &rest["more"]),
            (&json!(101), &Value::Null)
        );
        let wide = site.value(&tool("search"), json!({"pattern": "needle"}));
        assert_eq!(
            wide["files"][0]["lines"][0]["text"],
            format!("…{}needle{}…", "x".repeat(200), "y".repeat(194))
        );
    });
}

#[test]
fn files_as_windows_saves_them_read_the_same() {
    with_each_build(|site, tool| {
        let crlf = "开始\r\nERROR 磁盘\r\n";
        for saved in [crlf.into(), format!("\u{feff}{crlf}").into_bytes(), utf16(crlf)] {
            site.write("data/a", saved);
            assert_eq!(
                site.value(&tool("read"), json!({"path": "a"})),
                json!({"start_line": 1, "end_line": 2, "text": "开始\nERROR 磁盘\n"})
            );
            let lines = json!([{"line": 1, "text": "开始"}, {"line": 2, "text": "ERROR 磁盘"}]);
            assert_eq!(
                site.value(&tool("search"), json!({"pattern": "^开始$|磁盘$"})),
                json!({"files": [{"path": "a", "lines": lines}]})
            );
        }
    });
}

#[test]
fn another_encoding_is_never_misread_in_silence() {
    with_each_build(|site, tool| {
        site.write("data/a", "ok\rERROR\r");
        site.call(&tool("read"), json!({"path": "a"})).says("CR alone");
        site.call(&tool("search"), json!({"pattern": "ERROR"})).says("CR alone");

        site.write("data/a", b"ok\nERROR \xb4\xc5\xc5\xcc\n");

        site.call(&tool("read"), json!({"path": "a"})).says("is not all UTF-8");
        site.call(&tool("search"), json!({"pattern": "ERROR"})).says("is not all UTF-8");
        site.call(&tool("search"), json!({"pattern": "磁盘"})).says("is not all UTF-8");
        site.call(&tool("edit"), json!({"path": "a", "old": "ok", "new": "好"}))
            .exits(1)
            .says("is not all UTF-8");
        site.call(&tool("search"), json!({"pattern": "磁盘", "encoding": "GBK"}))
            .says("ERROR 磁盘");
        site.value(
            &tool("edit"),
            json!({"path": "a", "old": "ok", "new": "好", "encoding": "gbk"}),
        );
        assert_eq!(fs::read(site.path("data/a")).unwrap(), b"\xba\xc3\nERROR \xb4\xc5\xc5\xcc\n");
    });
}

#[test]
fn a_write_keeps_the_mode_and_the_link_and_leaves_no_draft() {
    with_each_build(|site, tool| {
        site.write("data/run.sh", "old");
        fs::set_permissions(site.path("data/run.sh"), PermissionsExt::from_mode(0o700)).unwrap();
        symlink("run.sh", site.path("data/link")).unwrap();
        let reader = fs::File::open(site.path("data/run.sh")).unwrap();

        site.value(&tool("write"), json!({"path": "link", "content": "new"}));
        site.value(&tool("edit"), json!({"path": "run.sh", "old": "new", "new": "newer"}));
        site.value(&tool("write"), json!({"path": "新/深/a.txt", "content": "x"}));

        assert_eq!(
            (site.read("data/run.sh"), site.read("data/新/深/a.txt")),
            ("newer".into(), "x".into())
        );
        assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
        assert_eq!(
            site.shell("cd data && stat -c '%a %F' run.sh link && ls -A | wc -l").stdout,
            "700 regular file\n777 symbolic link\n3\n"
        );
    });
}

#[test]
fn an_edit_changes_one_passage_and_no_other_byte() {
    with_each_build(|site, tool| {
        let edit = |old, new| json!({"path": "a", "old": old, "new": new});
        let padding = "x".repeat((64 << 10) - 4);
        let cases = [
            (
                format!("{padding}a\nb = 1\n").into_bytes(),
                format!("{padding}a\nb = 2\nc\n").into_bytes(),
            ),
            (
                b"\xef\xbb\xbfa\r\nb = 1\r\n\xff\n".into(),
                b"\xef\xbb\xbfa\r\nb = 2\r\nc\r\n\xff\n".into(),
            ),
            (utf16("a\r\nb = 1\r\n"), utf16("a\r\nb = 2\r\nc\r\n")),
        ];
        for (before, after) in cases {
            site.write("data/a", before);
            site.value(&tool("edit"), edit("a\nb = 1", "a\nb = 2\nc"));
            assert_eq!(fs::read(site.path("data/a")).unwrap(), after);
        }

        let mixed = [
            ("a\r\nb\nc\n", "a\nb\nc", "d\ne", "d\r\ne\n"),
            ("x\na\r\nb\r\n", "\nb", "", "x\na\r\n"),
            ("x\na\r\nb\r\n", "a\n", "", "x\nb\r\n"),
        ];
        for (before, old, new, after) in mixed {
            site.write("data/a", before);
            site.value(&tool("edit"), edit(old, new));
            assert_eq!(site.read("data/a"), after);
        }
        site.write("data/a", "a\r\nb\r\na\nb\n");
        site.error("invalid_input", &tool("edit"), edit("a\nb", "c"));

        // The second byte of 表 is a backslash, and 愫 straddles 你好.
        let halves: [(_, &[u8], _, &[u8]); 2] = [
            ("shift_jis", b"\x95\x5c\x5c", "\\", b"\x95\x5c/"),
            ("gbk", b"\xc4\xe3\xba\xc3\xe3\xba", "愫", b"\xc4\xe3\xba\xc3/"),
        ];
        for (encoding, before, old, after) in halves {
            site.write("data/a", before);
            site.value(
                &tool("edit"),
                json!({"path": "a", "old": old, "new": "/", "encoding": encoding}),
            );
            assert_eq!(fs::read(site.path("data/a")).unwrap(), after);
        }

        site.write("data/a", "aaa");
        site.error("invalid_input", &tool("edit"), edit("aa", "b"));
        site.error("not_found", &tool("edit"), edit("c", "b"));
        assert_eq!(site.read("data/a"), "aaa");
    });
}

#[test]
fn dir_is_read_only_without_write() {
    let site = site();
    let write = ["call", "files_write", r#"{"path": "a", "content": "x"}"#];

    site.host(write).exits(2).says("pass --dir FOLDER");
    site.host([&write[..], &["--dir", "data"]].concat())
        .exits(1)
        .says("may not write a:")
        .says("add --write");
    assert_eq!(fs::read_dir(site.path("data")).unwrap().count(), 0);
    site.host([&write[..], &["--dir", "data", "--write"]].concat()).exits(0);
    assert_eq!(site.read("data/a"), "x");
}

#[test]
fn alternatives_are_found_wherever_they_fall() {
    with_each_build(|site, tool| {
        let words = ["Panicked", "fatal", "FATAL error"];
        let lines = (0..90).map(|number| {
            format!("{}{}\nfatality\n", "-".repeat(4040 + number), words[number % 3])
        });
        site.write("data/a", lines.collect::<String>());

        for (pattern, count) in [(r"(?i)(panicked|fatal)\b", 90), ("Panicked|FATAL e", 60)] {
            let found = site.value(&tool("search"), json!({"pattern": pattern}));
            let rest =
                site.call(&tool("search"), json!({"pattern": pattern, "offset": count})).exits(0);
            assert_eq!(found["files"][0]["lines"][0]["line"], 1);
            rest.says(&format!("only {count} lines match"));
        }
    });
}

#[test]
fn lines_counted_from_the_end_are_the_same_however_far_back() {
    with_each_build(|site, tool| {
        site.write("data/a", numbered(1..=100_000));
        for back in [1, 3, 13_000, 26_000, 100_000] {
            let first = 100_001 - back;
            let read = site.value(
                &tool("read"),
                json!({"path": "a", "start_line": -i64::from(back), "end_line": first}),
            );
            assert_eq!(
                (&read["start_line"], &read["text"]),
                (&json!(first), &json!(numbered(first..=first)))
            );
        }
    });
}
