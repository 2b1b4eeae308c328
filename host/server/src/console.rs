//! The console's files. They hold no data, so they need no token.

use axum::Router;
use axum::http::header;
use axum::routing::get;

use crate::api::App;

/// Nothing loads from elsewhere, no text can become script, and no other page can frame an approval.
const POLICY: &str = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($name:literal),*) => { [$((concat!("/console/", $name), include_str!(concat!("../console/", $name)))),*] };
}

pub(crate) fn router() -> Router<App> {
    let files = files!(
        "style.css",
        "main.js",
        "api.js",
        "dom.js",
        "words.js",
        "chat.js",
        "sessions.js",
        "approvals.js",
        "graph.js",
        "admin.js"
    );
    let add = |router: Router<App>, (path, text): (&'static str, &'static str)| {
        let kind = match path.rsplit_once('.') {
            Some((_, "js")) => "text/javascript; charset=utf-8",
            Some(_) => "text/css; charset=utf-8",
            None => "text/html; charset=utf-8",
        };
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get(async move || (headers, text)))
    };
    files.into_iter().chain([("/", include_str!("../console/index.html"))]).fold(Router::new(), add)
}
