//! The SQL capability and the `sql` plugin, on SQLite and on a real PostgreSQL.

use host_testkit::{Authority, Postgres, Site};
use serde_json::{Value, json};

use crate::{reach_site, with_each_build};

const TABLES: &str = "
    CREATE TABLE teams (id INTEGER PRIMARY KEY, name TEXT NOT NULL, budget NUMERIC);
    CREATE TABLE people (name TEXT, team INTEGER REFERENCES teams);
    INSERT INTO teams VALUES (1, '运维', 1.5), (2, 'it''s', NULL), (3, 'c', 3);";

const ENDLESS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";

fn sql(statements: &[&str]) -> Value {
    json!({"action": {"sql": statements}})
}

fn create_sqlite(site: &Site) {
    rusqlite::Connection::open(site.path("data/app.db")).unwrap().execute_batch(TABLES).unwrap();
}

fn postgres(identity: Option<&str>) -> (Postgres, String) {
    let server = Postgres::start(identity);
    let role = format!(
        "CREATE ROLE app LOGIN PASSWORD '{}'; GRANT ALL ON ALL TABLES IN SCHEMA public TO app",
        Postgres::PASSWORD
    );
    server.admin(&format!("{TABLES}{role}"));
    let grant = format!("url = \"{}\", password_file = \"password\"", server.url("app"));
    (server, grant)
}

/// What holds on either engine, for the plugin `reach` with `database` in its grant.
fn behaves(database: &str, prepare: impl Fn(&Site), forbidden: &[&str]) {
    let site = reach_site(&format!(
        "sql.db = {{ {database}, access = \"write\", max_rows = 2, timeout = \"1s\" }}"
    ));
    prepare(&site);
    let count =
        || site.value("reach_look", sql(&["SELECT count(*) FROM teams"]))[0]["rows"][0][0].clone();

    for change in
        ["DELETE FROM teams", "WITH t AS (SELECT 1) DELETE FROM teams", "DROP TABLE people"]
    {
        let refusal = site.error("denied", "reach_look", sql(&[change]));
        assert_eq!(
            refusal,
            format!(
                "plugin `reach` may not run `{change}`: a `read` tool changes nothing, whatever its plugin was granted"
            )
        );
    }
    let renamed =
        site.value("reach_act", sql(&["WITH t AS (SELECT 1) UPDATE teams SET name = name"]));
    assert_eq!(renamed[0]["changed"], 3);
    site.error("denied", "reach_look", sql(&["SELECT 1", "SELECT 2"]));
    for tool in ["reach_look", "reach_act"] {
        site.error("invalid_input", tool, sql(&["SELECT 1; DELETE FROM teams"]));
        for statement in forbidden.iter().chain(&["COMMIT"]) {
            assert!(
                site.error("denied", tool, sql(&[statement])).contains("another file or database"),
                "{statement}"
            );
        }
    }
    site.error(
        "invalid_input",
        "reach_act",
        sql(&[
            "DELETE FROM teams WHERE id = 3",
            "INSERT INTO teams (id, name) VALUES (1, 'twice')",
        ]),
    );
    assert_eq!(count(), 3);
    assert_eq!(site.value("reach_act", sql(&["DELETE FROM teams WHERE id = 3"]))[0]["changed"], 1);
    assert_eq!(count(), 2);

    let capped = site.value("reach_look", sql(&[&format!("{ENDLESS} SELECT i FROM n")]));
    assert_eq!(
        capped,
        json!([{"columns": ["i"], "rows": [[1], [2]], "truncated": true, "changed": 0}])
    );
    site.error("timeout", "reach_look", sql(&[&format!("{ENDLESS} SELECT count(*) FROM n")]));
    site.error("not_found", "reach_look", sql(&["SELECT * FROM absent"]));

    site.edit("host.toml", "access = \"write\"", "access = \"read\"");
    assert!(
        site.error("denied", "reach_act", sql(&["DELETE FROM teams"]))
            .contains("`access = \"write\"` on `sql.db`")
    );
    assert_eq!(site.shell("find .. -name 'stolen*'").stdout, "");
}

/// What holds on either engine for the `sql` plugin.
fn plugin_behaves(database: &str, prepare: impl Fn(&Site)) {
    with_each_build("sql", &format!("sql.hr = {{ {database} }}"), |site, tool| {
        prepare(site);
        assert_eq!(site.value(&tool("tables"), json!({}))[0]["tables"], json!(["people", "teams"]));
        let columns = site.value(&tool("columns"), json!({"table": "people"}));
        assert_eq!(
            (&columns["rows"][1][0], &columns["rows"][1][2]),
            (&json!("team"), &json!("references teams"))
        );
        site.error("not_found", &tool("columns"), json!({"table": "absent"}));

        let query = "SELECT name, budget FROM teams WHERE name = $2 OR id = $1 ORDER BY id";
        let found = site.value(&tool("query"), json!({"sql": query, "parameters": [1, "it's"]}));
        assert_eq!(
            found,
            json!({"columns": ["name", "budget"], "rows": [["运维", 1.5], ["it's", null]]})
        );
        let injected = site.call(
            &tool("query"),
            json!({"sql": query, "parameters": [9, "\\'); DELETE FROM teams; --"]}),
        );
        assert_eq!(injected.exits(0).json()["status"], "no_match");
        site.error("invalid_input", &tool("query"), json!({"sql": query, "parameters": [1]}));
    });
}

#[test]
fn sqlite_keeps_statements_inside_their_grant() {
    let forbidden = [
        "ATTACH 'stolen.db' AS other",
        "VACUUM INTO 'stolen.db'",
        "PRAGMA writable_schema = ON",
        "SELECT load_extension('stolen')",
    ];

    behaves("path = \"data/app.db\"", create_sqlite, &forbidden);
    plugin_behaves("path = \"data/app.db\"", create_sqlite);
}

#[test]
fn postgres_keeps_statements_inside_their_grant() {
    let (server, grant) = postgres(None);
    let password = |site: &Site| site.write("password", Postgres::PASSWORD);

    plugin_behaves(&grant, password);
    behaves(
        &grant,
        password,
        &[
            "COPY teams TO '/tmp/stolen'",
            "SET TRANSACTION READ WRITE",
            "DO $$ BEGIN END $$",
            "/* /* */ select */ COMMIT",
        ],
    );

    let site = reach_site(&format!("sql.db = {{ {grant} }}"));
    password(&site);
    site.error("denied", "reach_look", sql(&["SELECT pg_read_file('PG_VERSION')"]));
    site.call("reach_look", sql(&["SELECT set_config('transaction_read_only', 'off', true)"]))
        .exits(1);
    let typed = site.value("reach_look", sql(&["SELECT true, 9007199254740993::numeric, '{\"a\": 1}'::jsonb, date '2027-01-02', ARRAY[1]"]));
    assert_eq!(
        typed[0]["rows"][0],
        json!([true, "9007199254740993", {"a": 1}, "2027-01-02", "{1}"])
    );
    let long = "[1234567890123456789012]";
    assert_eq!(
        site.value("reach_look", sql(&[&format!("SELECT '{long}'::jsonb")]))[0]["rows"][0][0],
        long
    );
    assert_eq!(server.admin("SELECT count(*) FROM teams"), "2");
}

#[test]
fn a_role_that_could_leave_its_database_is_refused_and_tls_is_verified() {
    let authority = Authority::valid_until(2100);
    let (server, grant) = postgres(Some(&authority.issue(2100)));
    let site = reach_site(&format!("sql.db = {{ {grant}, ca_file = \"ca.pem\" }}"));
    site.write("password", Postgres::PASSWORD);

    site.write("ca.pem", Authority::valid_until(2100).pem());
    site.host(["doctor"]).exits(1).says("set `ca_file` to the authority");
    site.write("ca.pem", authority.pem());
    site.host(["doctor"]).exits(0).says("sql.db: PostgreSQL 1");
    assert_eq!(
        site.value(
            "reach_look",
            sql(&["SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"])
        )[0]["rows"],
        json!([[true]])
    );

    server.admin("GRANT pg_read_server_files TO app");
    site.call("reach_look", sql(&["SELECT 1"])).exits(1).says("belongs to pg_read_server_files");
    site.edit("host.toml", "app@", "admin@");
    crate::doctor::assert_faults("database_superuser", &site);
    site.write("password", "wrong-password");
    crate::doctor::assert_faults("database_password_wrong", &site);
}

#[test]
fn sqlite_refuses_what_it_would_get_wrong_in_silence() {
    let site = reach_site("sql.db = { path = \"data/app.db\", access = \"write\" }");
    let wide: Vec<_> = (0..600).map(|number| format!("c{number}")).collect();
    let tables = format!("{TABLES} CREATE TABLE wide ({});", wide.join(", "));
    rusqlite::Connection::open(site.path("data/app.db")).unwrap().execute_batch(&tables).unwrap();

    site.error("not_found", "reach_act", sql(&[r#"DELETE FROM teams WHERE "nmae" <> 'c'"#]));
    assert!(
        site.error("invalid_input", "reach_act", sql(&["SELECT $2::text, $1::text"]))
            .contains("$2::text")
    );
    assert!(site.error("denied", "reach_act", sql(&["DROP TABLE Teams"])).contains("refers to"));

    assert_eq!(
        site.value("reach_look", sql(&["SELECT count(*) FROM teams"]))[0]["rows"],
        json!([[3]])
    );
    site.value("reach_act", sql(&["DROP TABLE people"]));
}
