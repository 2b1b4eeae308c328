//! The `config` plugin.

use serde_json::json;

use crate::with_each_build;

const GRANT: &str = "dirs.workspace = { path = \"data\", access = \"write\" }";

const FILES: [(&str, &str); 3] = [
    (
        "a.toml",
        "# 配置\ntitle = 'x'\n\n[server]\nport   = 80  # public\nhosts = [ \"a\", \"b\" ]\n",
    ),
    (
        "a.YML",
        "# 配置\ntitle: 'x'\n\nserver:\n  port:   80  # public\n  hosts:\n    - a\n    - b\n",
    ),
    (
        "a.json",
        "// 配置\n{\n  \"title\": \"x\",\n  \"server\": {\n    \"port\":   80, // public\n    \"hosts\": [ \"a\", \"b\" ]\n  }\n}\n",
    ),
];

#[test]
fn a_set_changes_one_value_and_no_other_byte() {
    with_each_build("config", GRANT, |site, tool| {
        for (name, text) in FILES {
            let (windows, mixed) =
                (format!("\u{feff}{}", text.replace('\n', "\r\n")), text.replacen('\n', "\r\n", 2));
            for saved in [text.to_owned(), windows, mixed, text.trim_end().to_owned()] {
                site.write(&format!("data/{name}"), &saved);
                assert_eq!(
                    site.value(&tool("get"), json!({"path": name, "field": "server.hosts[1]"})),
                    "b"
                );
                assert_eq!(
                    site.value(
                        &tool("set"),
                        json!({"path": name, "field": "server.port", "value": 8080})
                    ),
                    "set server.port, which was 80"
                );
                assert_eq!(site.read(&format!("data/{name}")), saved.replace("80", "8080"));
            }
        }
        let set = |field| json!({"path": "a.toml", "field": field, "value": 5});
        site.write("data/a.toml", "a.x = 1\nb = 2\na.y = 3\n[ c . d ]");
        site.value(&tool("set"), set("b"));
        site.error("failed", &tool("set"), set("new"));
        assert_eq!(site.read("data/a.toml"), "a.x = 1\nb = 5\na.y = 3\n[ c . d ]");
        site.write("data/a.toml", "a = 1\r\n[t]\nb = 2");
        site.value(&tool("set"), set("new"));
        assert_eq!(site.read("data/a.toml"), "a = 1\r\nnew = 5\r\n[t]\nb = 2");
    });
}

#[test]
fn what_is_set_comes_back_with_its_type() {
    with_each_build("config", GRANT, |site, tool| {
        for (name, text) in FILES {
            site.write(&format!("data/{name}"), text);
            let changes = [
                ("title", json!("no")),
                ("server.hosts[2]", json!("1.10")),
                ("log.\"a.b\".level", json!("a: #\n\"")),
                ("server.tls", json!([true, 1.5])),
            ];
            for (field, value) in changes {
                site.value(&tool("set"), json!({"path": name, "field": field, "value": value}));
            }
            let server = json!({"port": 80, "hosts": ["a", "b", "1.10"], "tls": [true, 1.5]});
            assert_eq!(
                site.value(&tool("get"), json!({"path": name})),
                json!({"title": "no", "server": server, "log": {"a.b": {"level": "a: #\n\""}}})
            );
            assert!(site.read(&format!("data/{name}")).contains(" public\n"));
            site.call(&tool("get"), json!({"path": name, "field": "server.prot"}))
                .exits(0)
                .says("there is: port, hosts, tls");
            site.error(
                "invalid_input",
                &tool("set"),
                json!({"path": name, "field": "title.x", "value": 1}),
            );
        }
    });
}

#[test]
fn yaml_documents_are_a_list_and_a_shared_value_is_left_alone() {
    with_each_build("config", GRANT, |site, tool| {
        let text = "base: &base\n  size: 1\ncopy: *base\n---\nreplicas: 2\n";
        site.write("data/a.yaml", text);

        site.error(
            "failed",
            &tool("set"),
            json!({"path": "a.yaml", "field": "[0].base.size", "value": 5}),
        );
        site.value(&tool("set"), json!({"path": "a.yaml", "field": "[1].replicas", "value": 3}));
        assert_eq!(site.read("data/a.yaml"), text.replace('2', "3"));
    });
}

#[test]
fn what_json_would_change_is_shown_as_it_is_written() {
    with_each_build("config", GRANT, |site, tool| {
        site.write("data/a.yaml", "mode: 0644\nrole: !Ref admin\ntcp:\n  80: web\n");
        site.write("data/a.json", r#"{"id": 12345678901234567890123, "editor.fontSize": 12}"#);

        site.write("data/b.yaml", "python: [3.10, 3.0, 3.5]");
        assert_eq!(
            site.value(&tool("get"), json!({"path": "b.yaml"})),
            json!({"python": ["3.10", 3.0, 3.5]})
        );
        site.write("data/b.json", r#"{"a": 1 "b": 2}"#);
        site.error("invalid_input", &tool("get"), json!({"path": "b.json"}));

        let yaml = json!({"mode": "0644", "role": {"!Ref": "admin"}, "tcp": {"80": "web"}});
        assert_eq!(site.value(&tool("get"), json!({"path": "a.yaml"})), yaml);
        site.value(&tool("set"), json!({"path": "a.yaml", "field": "tcp.80", "value": "api"}));
        site.value(
            &tool("set"),
            json!({"path": "a.yaml", "field": "role", "value": {"!Ref": "guest"}}),
        );
        assert_eq!(site.read("data/a.yaml"), "mode: 0644\nrole: !Ref guest\ntcp:\n  80: api\n");

        assert_eq!(
            site.value(&tool("get"), json!({"path": "a.json", "field": "id"})),
            "12345678901234567890123"
        );
        site.error(
            "invalid_input",
            &tool("set"),
            json!({"path": "a.json", "field": "editor.fontSize", "value": 14}),
        );
        site.value(
            &tool("set"),
            json!({"path": "a.json", "field": "\"editor.fontSize\"", "value": 14}),
        );
        assert_eq!(
            site.read("data/a.json"),
            r#"{"id": 12345678901234567890123, "editor.fontSize": 14}"#
        );
    });
}
