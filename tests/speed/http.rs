//! A tool call that makes one HTTPS request, beside the same request made natively.

use std::time::Duration;

use agent_host::{Config, Harness, UserDirs, Watch};
use host_core::{Json, Outcome};
use host_testkit::{Authority, Clients, Site, runtime, target_dir};
use serde_json::json;

use crate::HOST;
use crate::measure::{each, race, report};

const CALLS_IN_A_ROUND: u32 = 200;

pub(crate) fn request_beside_a_native_one() {
    let authority = Authority::valid_until(2100);
    // Tokio's own timer would round a millisecond up to two.
    let answer = async || {
        std::thread::sleep(Duration::from_millis(1));
        axum::Json(json!({"text": "x".repeat(1000)}))
    };
    let server = authority.serve(
        &authority.issue(2100),
        Clients::Anyone,
        axum::Router::new().fallback(answer),
    );
    let (site, url) = (Site::new(HOST), format!("https://{}/", server.address));
    site.write("ca.pem", authority.pem());
    site.write("token", "a-bearer-token");
    site.configure(&format!("[grants.http]\nhttp.api = {{ url = \"{url}\", ca_file = \"ca.pem\" }}\nsecrets.token = {{ file = \"token\", http = \"api\" }}"));

    let user_dirs = UserDirs {
        config: site.path("config"),
        state: site.path("state"),
        cache: target_dir().join("tmp/cache"),
    };
    let harness = Harness::new(
        Config::find(Some(&site.path("host.toml")), user_dirs).unwrap().accept().unwrap(),
    );
    let runtime = runtime();
    let toolbox = runtime.block_on(harness.toolbox(&Default::default(), None)).unwrap();
    let (tool, arguments) = ("http_get".parse().unwrap(), Json::from(json!({"url": "/"})));
    let ours = async || {
        let called = harness
            .call_in(
                &toolbox,
                &tool,
                &arguments,
                agent_host::Origin::of(harness.user().clone()),
                Watch::default(),
            )
            .await
            .unwrap();
        assert!(matches!(called.outcome, Outcome::Value(value) if value.as_str().len() > 1000));
    };
    let trusted = reqwest::Certificate::from_pem(authority.pem().as_bytes()).unwrap();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([trusted]).build().unwrap();
    let native = async || {
        let response = client.get(&url).bearer_auth("a-bearer-token").send().await.unwrap();
        assert!(response.bytes().await.unwrap().len() > 1000);
    };
    let times = race(
        9,
        &mut [&mut || runtime.block_on(each(CALLS_IN_A_ROUND, &ours)), &mut || {
            runtime.block_on(each(CALLS_IN_A_ROUND, &native))
        }],
    );
    report("http_get through the gate", times[0], "reqwest", times[1]);
}
