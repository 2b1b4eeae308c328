//! `host serve`, and a client for it.

use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use crate::{Running, Site, eventually};

pub struct Served {
    pub running: Running,
    pub url: String,
}

impl Served {
    pub fn start(site: &Site) -> Self {
        let mut running = site.spawn(["serve", "--listen", "127.0.0.1:0"]);
        running.wait_for("\"listening\"");
        eventually("the whole line", || !running.log("listening").is_empty());
        let url = running.log("listening")[0]["url"].as_str().unwrap().to_owned();
        Self { running, url }
    }

    pub fn client(&self, token: &str) -> Client {
        let headers = [("authorization".to_owned(), format!("Bearer {token}"))].into();
        Client { url: self.url.clone(), headers }
    }
}

#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub headers: Vec<(String, String)>,
}

impl Client {
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.to_owned(), value.to_owned()));
        client
    }

    pub async fn send(
        &self,
        http: &reqwest::Client,
        method: &str,
        path: &str,
        body: &Value,
    ) -> reqwest::Result<Answered> {
        let request = self.begin(http, method, path);
        let response = if method == "POST" { request.json(body) } else { request }.send().await?;
        Ok(Answered {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            text: response.text().await?,
        })
    }

    fn begin(&self, http: &reqwest::Client, method: &str, path: &str) -> reqwest::RequestBuilder {
        let request = http.request(method.parse().unwrap(), format!("{}{path}", self.url));
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    pub fn request(&self, method: &str, path: &str, body: &Value) -> Answered {
        crate::runtime().block_on(self.send(&direct(), method, path, body)).unwrap()
    }

    /// Those that arrive whole before the stream ends or breaks.
    pub fn events(&self, session: &str) -> Vec<Value> {
        let mut stream = Vec::new();
        crate::runtime().block_on(async {
            let mut response = self
                .begin(&direct(), "GET", &format!("/v1/sessions/{session}/events"))
                .send()
                .await
                .unwrap();
            while let Ok(Some(chunk)) = response.chunk().await {
                stream.extend(chunk);
            }
        });
        let data = stream
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line.strip_prefix(b"data:")?).ok());
        data.filter(Value::is_object).collect()
    }

    pub fn get(&self, path: &str) -> Answered {
        self.request("GET", path, &Value::Null)
    }

    pub fn post(&self, path: &str, body: Value) -> Answered {
        self.request("POST", path, &body)
    }

    /// Gives the session's id at once.
    #[track_caller]
    pub fn start(&self, input: &str) -> String {
        let accepted = self.post("/v1/sessions", json!({"input": input})).is(202).json();
        accepted["session"].as_str().unwrap().to_owned()
    }

    /// Gives its report once it waits or ends.
    #[track_caller]
    pub fn run(&self, input: &str) -> Value {
        self.post("/v1/sessions", json!({"input": input, "wait": true})).is(200).json()
    }

    #[track_caller]
    pub fn report(&self, session: &str) -> Value {
        self.get(&format!("/v1/sessions/{session}")).is(200).json()
    }

    #[track_caller]
    pub fn until(&self, session: &str, status: &str) -> Value {
        eventually(&format!("session {session} to be {status}"), || {
            self.report(session)["status"] == status
        });
        self.report(session)
    }

    /// One of a session's actions, such as `approve`.
    pub fn act(&self, session: &str, action: &str, body: Value) -> Answered {
        self.post(&format!("/v1/sessions/{session}/{action}"), body)
    }
}

fn direct() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

#[derive(Debug)]
pub struct Answered {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Answered {
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text.contains(text), "{text:?} is not in {}", self.text);
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.text.contains(text), "{text:?} is in {}", self.text);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }
}
