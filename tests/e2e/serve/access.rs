//! Who may do what, and clients that misbehave.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use host_testkit::{Authority, Client, Reply, Served, eventually};
use serde_json::{Value, json};

use super::{chat, company, id};
use crate::{site, with_model};

const OPEN: [&str; 2] = ["/healthz", "/readyz"];
const FOR_ADMINS: [&str; 6] =
    ["/metrics", "/v1/doctor", "/v1/stats", "/v1/audit", "/v1/brakes", "/v1/brakes/release"];

#[test]
fn each_route_refuses_no_token_a_revoked_one_another_users_and_too_low_a_role() {
    let (site, _model) = company("");
    let served = Served::start(&site);
    let [ann, bob, eve, gone] = ["ann", "bob", "eve --role approver", "gone --role admin"]
        .map(|who| served.client(&site.token(who)));
    let (nobody, waiting) =
        (Client { headers: Vec::new(), ..ann.clone() }, ann.run("append secret"));
    gone.get("/v1/me").is(200);
    site.host(["token", "revoke", "gone"]).exits(0);

    let document = ann.get("/openapi.json").is(200).json();
    let routes = document["paths"].as_object().unwrap();
    assert!(routes.len() > 25);
    for (route, methods) in routes {
        let path = route
            .replace("{id}", id(&waiting))
            .replace("{name}", "probe_count")
            .replace("{key}", "k");
        let body = match route.rsplit('/').next().unwrap() {
            "messages" => json!({"input": "x"}),
            "answer" => json!({"value": "again"}),
            _ => json!({}),
        };
        for method in methods.as_object().unwrap().keys() {
            let status = |client: &Client| {
                (
                    route,
                    client
                        .request(&method.to_uppercase(), &path, &body)
                        .never_says("secret")
                        .status,
                )
            };
            for client in [&nobody, &gone, &served.client("guess")] {
                assert_eq!(
                    status(client),
                    (route, if OPEN.contains(&&**route) { 200 } else { 401 })
                );
            }
            for client in [&bob, &eve] {
                match status(client) {
                    found if route.contains("{id}") => assert_eq!(found, (route, 404)),
                    found => {
                        assert_eq!(found.1 == 403, FOR_ADMINS.contains(&&**route), "{found:?}")
                    }
                }
            }
        }
    }
    bob.get("/v1/sessions?user=ann").is(403);
    assert_eq!(ann.report(id(&waiting)), waiting);
}

#[test]
fn only_a_tokens_hash_is_stored_and_only_the_owner_reads_the_state() {
    use std::os::unix::fs::PermissionsExt;

    let site = site();
    let token = site.token("ann");

    site.host(["token", "list"]).exits(0).says("ann").never_says(&token);
    site.host(["token", "create", "ann"]).exits(2);
    let state = site.path("../home/.local/state/agent-host");
    assert_eq!(state.metadata().unwrap().permissions().mode() & 0o077, 0);
    for file in
        state.read_dir().unwrap().filter_map(|entry| std::fs::read(entry.unwrap().path()).ok())
    {
        assert!(!String::from_utf8_lossy(&file).contains(&token));
    }
}

#[test]
fn a_proxy_names_users_and_groups_and_no_other_token_can() {
    let (site, _model) =
        company("[agents.default]\n[agents.payroll]\nallow = { groups = [\"hr\"] }");
    let served = Served::start(&site);
    let [proxy, bob] = ["gateway --proxy", "bob"].map(|who| served.client(&site.token(who)));
    let (ann, payroll) =
        (proxy.with("x-forwarded-user", "ann"), json!({"input": "hi", "agent": "payroll"}));

    let hers = ann.run("hello");

    ann.get("/v1/sessions").says(id(&hers));
    proxy.with("x-forwarded-user", "cat").get("/v1/sessions").is(200).never_says(id(&hers));
    bob.with("x-forwarded-user", "ann").get("/v1/sessions").never_says(id(&hers));
    ann.with("x-forwarded-user", "cat").get("/v1/me").is(400);
    ann.get("/v1/models").says("default").never_says("payroll");
    ann.post("/v1/sessions", payroll.clone()).is(404);
    ann.get("/v1/tools?agent=payroll").is(404);
    assert!(
        bob.with("x-forwarded-groups", "hr").post("/v1/sessions", payroll.clone()).status >= 400
    );
    ann.with("x-forwarded-groups", "staff, hr").post("/v1/sessions", payroll).is(202);
}

#[test]
fn a_user_has_only_their_own_memory() {
    let remember = Reply::call("remember", json!({"key": "desk", "value": "by the window"}));
    let (site, model) = with_model(site(), [remember, Reply::text("noted")]);
    let served = Served::start(&site);
    let [ann, bob] = ["ann", "bob"].map(|who| served.client(&site.token(who)));

    ann.run("I sit by the window");
    bob.post("/v1/chat/completions", chat("where do I sit?")).is(200);

    assert!(!model.requests().pop().unwrap().to_string().contains("window"));
    bob.get("/v1/memory").is(200).never_says("window");
    bob.request("DELETE", "/v1/memory/desk", &Value::Null).is(204);
    ann.get("/v1/memory").says("window");
    ann.request("DELETE", "/v1/memory/desk", &Value::Null).is(204);
    ann.get("/v1/memory").never_says("window");
}

#[test]
fn oversized_bodies_and_clients_that_never_finish_or_never_read_are_cut_off() {
    let (site, _model) = company("[serve]\nclient_timeout = \"1s\"\nmax_body = \"64 KiB\"");
    let (served, token) = (Served::start(&site), site.token("ann"));
    let ann = served.client(&token);
    let connect = |text: &str| {
        let mut stream = TcpStream::connect(served.url.trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        stream.write_all(text.as_bytes()).map(|()| stream).unwrap()
    };
    let head =
        |line: &str| format!("{line} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\n");
    let post = head("POST /v1/sessions");
    let unfinished = [String::new(), post.clone(), format!("{post}content-length: 9\r\n\r\n{{")]
        .map(|text| connect(&text));
    let mut deaf = connect(&format!("{}\r\n", head("GET /openapi.json")).repeat(600));

    ann.post("/v1/sessions", json!({"input": "x".repeat(70_000)})).is(413).says("64 KiB");
    assert_eq!(ann.run("hello")["answer"], "you said hello");

    for mut stream in unfinished {
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
    deaf.set_nonblocking(true).unwrap();
    eventually("the deaf client to be cut off", || {
        let written =
            deaf.write(format!("{}\r\n", head("GET /openapi.json")).repeat(20).as_bytes());
        written.is_err_and(|error| error.kind() != std::io::ErrorKind::WouldBlock)
    });
}

#[test]
fn tls_is_a_setting() {
    let (site, _model) =
        company("[serve]\ntls = { certificate = \"both.pem\", key = \"both.pem\" }");
    site.host(["serve", "--listen", "127.0.0.1:0"]).exits(2).says("both.pem");
    site.host(["doctor", "--offline"]).exits(1).says("both.pem");
    let authority = Authority::valid_until(2099);
    let pem = authority.issue(2099);
    let (certificate, key) = pem.split_at(pem.rfind("-----BEGIN").unwrap());
    site.write("both.pem", format!("\u{feff}{key}{certificate}").replace('\n', "\r\n"));
    site.host(["doctor", "--offline"]).exits(0).says("the server's certificate is valid until");
    let served = Served::start(&site);
    let trusted = reqwest::Certificate::from_pem(authority.pem().as_bytes());
    let http = reqwest::Client::builder().no_proxy().tls_certs_only(trusted).build().unwrap();

    let ann = served.client(&site.token("ann"));
    let me = host_testkit::runtime().block_on(ann.send(&http, "GET", "/v1/me", &Value::Null));

    assert!(served.url.starts_with("https://"));
    me.unwrap().is(200).says("ann");
}
