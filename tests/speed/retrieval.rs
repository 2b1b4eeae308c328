//! Search over 50,000 passages, by words and by vectors.

use std::time::Instant;

use axum::{Json, Router};
use host_testkit::{Server, Site};
use serde_json::{Value, json};

use crate::HOST;
use crate::measure::{command, median};

/// As in real text, the word of rank N occurs in proportion to 1/N.
fn word(random: &mut fastrand::Rng) -> String {
    format!("w{:x}", 50_000_f64.powf(random.f64()) as u32)
}

pub(crate) fn search() {
    let embed = async |Json(request): Json<Value>| {
        let vector =
            |_| json!({"embedding": (0..384).map(|_| fastrand::i8(..)).collect::<Vec<_>>()});
        Json(
            json!({"data": request["input"].as_array().unwrap().iter().map(vector).collect::<Vec<_>>()}),
        )
    };
    let (site, server) = (Site::new(HOST), Server::start(Router::new().fallback(embed)));
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = |words| (0..words).map(|_| word(&mut random)).collect::<Vec<_>>().join(" ");
    for file in 0..2000 {
        site.write(
            &format!("data/{}/{file}.md", file % 40),
            (0..25).map(|_| text(110) + "\n\n").collect::<String>(),
        );
    }
    site.configure(&format!("[indexes.docs]\npath = \"data\"\nembeddings = {{ base_url = \"http://{}\", model = \"m\" }}", server.address));
    let started = Instant::now();
    site.host(["index"]).exits(0).says("2000 files");
    println!("indexing 50,000 passages in 2,000 files: {:.1?}", started.elapsed());
    let usual: Vec<_> = (0..31).map(|_| text(6)).collect();
    for (what, queries) in
        [("six words", usual), ("only the commonest words", vec!["w1 w2 w3".to_owned(); 11])]
    {
        let times: Vec<_> = queries
            .iter()
            .map(|query| command(&mut site.command(["index", "--search", query]), ".md:"))
            .collect();
        println!(
            "a whole process that searches for {what}: median {:.1?}, slowest {:.1?}",
            median(times.clone()),
            times.iter().max().unwrap()
        );
    }
}
