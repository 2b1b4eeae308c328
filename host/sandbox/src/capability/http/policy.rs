//! Which requests one grant allows.

use std::fmt;

use host_core::{Access, Fault, text};
use host_net::Address;
use http::Method;
use percent_encoding::percent_decode_str;
use url::Url;

use super::HttpGrant;

/// All that can be granted. TRACE would echo the secrets, and CONNECT would open a tunnel.
const METHODS: [Method; 7] = [
    Method::GET,
    Method::HEAD,
    Method::POST,
    Method::PUT,
    Method::PATCH,
    Method::DELETE,
    Method::OPTIONS,
];

pub(super) struct Policy {
    addresses: Vec<Address>,
    methods: Option<Vec<Method>>,
    paths: Option<Vec<String>>,
    read_posts: Vec<String>,
}

/// A request as the guest wrote it.
pub(super) struct Target<'a> {
    pub(super) method: &'a Method,
    pub(super) url: &'a Url,
    /// Before any `..` was resolved.
    pub(super) written_path: &'a str,
}

/// Why a grant does not cover a request, from the furthest miss to the nearest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Miss {
    Origin,
    Path,
    AmbiguousPath,
    Method,
    ReadTool,
}

impl Policy {
    pub(super) fn new(grant: &HttpGrant) -> Result<Self, Fault> {
        let addresses: Vec<_> = grant.addresses().cloned().collect();
        if addresses.is_empty() {
            return Err(Fault::new(
                "the grant names no address",
                "give `url`, or several in `urls`",
            ));
        }
        for address in &addresses {
            let host = address.url().host_str().unwrap_or_default();
            if host.strip_prefix("*.").unwrap_or(host).contains('*')
                || address.url().query().is_some()
            {
                let fix = "give a scheme, a host, and any port and path; `*.` may start the host";
                return Err(Fault::new(
                    format!("the address of {host} has a query, or a `*` out of place"),
                    fix,
                ));
            }
        }
        if let Some(path) = grant
            .paths
            .iter()
            .flatten()
            .chain(&grant.read_posts)
            .find(|path| !path.starts_with('/') || path.contains(['*', '?']))
        {
            return Err(Fault::new(
                format!("{path:?} is not a plain path"),
                "start it with a slash, and leave out `*` and any query",
            ));
        }
        let method = |name: &String| {
            let known =
                METHODS.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(name));
            known.ok_or_else(|| {
                Fault::new(
                    format!("the method {name} cannot be granted"),
                    format!("choose from: {}", text::list(METHODS)),
                )
            })
        };
        let methods =
            grant.methods.as_ref().map(|names| names.iter().map(method).collect()).transpose()?;
        Ok(Self {
            addresses,
            methods,
            paths: grant.paths.clone(),
            read_posts: grant.read_posts.clone(),
        })
    }

    pub(super) fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    pub(super) fn access(&self) -> Access {
        if self.methods().iter().all(only_reads) { Access::Read } else { Access::Write }
    }

    /// Allows a request with how closely the grant names it, so that the closest of several wins.
    pub(super) fn check(
        &self,
        target: &Target<'_>,
        ceiling: Access,
    ) -> Result<(bool, usize), Miss> {
        let path = percent_decode_str(target.url.path()).decode_utf8_lossy();
        let prefix_of = |address: &Address| {
            percent_decode_str(address.url().path()).decode_utf8_lossy().into_owned()
        };
        let mut on_origin = self
            .addresses
            .iter()
            .filter(|address| is_same_origin(address.url(), target.url))
            .peekable();
        on_origin.peek().ok_or(Miss::Origin)?;
        let under = on_origin.filter_map(|address| {
            Some((!is_wildcard(address.url()), matched(&prefix_of(address), &path)?))
        });
        let (is_exact, in_address) = under.max().ok_or(Miss::Path)?;
        let in_paths = self
            .paths
            .as_ref()
            .map(|paths| paths.iter().filter_map(|prefix| matched(prefix, &path)).max());
        let prefix = in_address.max(in_paths.unwrap_or(Some(0)).ok_or(Miss::Path)?);
        let is_ambiguous = is_ambiguous(target.written_path);
        if prefix > 0 && is_ambiguous {
            return Err(Miss::AmbiguousPath);
        }
        let is_read_post = target.method == Method::POST
            && !is_ambiguous
            && self.read_posts.iter().any(|listed| *listed == path);
        if !is_read_post && !self.methods().contains(target.method) {
            return Err(Miss::Method);
        }
        if !is_read_post && !only_reads(target.method) && ceiling == Access::Read {
            return Err(Miss::ReadTool);
        }
        Ok((is_exact, prefix))
    }

    fn methods(&self) -> &[Method] {
        static ALL: [Method; 7] = METHODS;
        self.methods.as_deref().unwrap_or(&ALL)
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let methods = self.methods.as_ref().map_or("any method".to_owned(), text::list);
        write!(formatter, "{methods} at {}", text::list(&self.addresses))?;
        if let Some(paths) = &self.paths {
            write!(formatter, ", under {}", text::list(paths))?;
        }
        if !self.read_posts.is_empty() {
            write!(formatter, "; POST only reads at {}", text::list(&self.read_posts))?;
        }
        Ok(())
    }
}

fn only_reads(method: &Method) -> bool {
    method == Method::GET || method == Method::HEAD
}

pub(super) fn is_wildcard(granted: &Url) -> bool {
    granted.host_str().is_some_and(|host| host.starts_with("*."))
}

fn is_same_origin(granted: &Url, asked: &Url) -> bool {
    let is_same_host = match granted.host_str().and_then(|host| host.strip_prefix('*')) {
        Some(suffix) => {
            asked.domain().is_some_and(|host| host.len() > suffix.len() && host.ends_with(suffix))
        }
        None => granted.host() == asked.host(),
    };
    is_same_host
        && granted.scheme() == asked.scheme()
        && granted.port_or_known_default() == asked.port_or_known_default()
}

/// The length of `prefix`, if `path` is it or lies under it. `/v1` does not cover `/v1-admin`.
fn matched(prefix: &str, path: &str) -> Option<usize> {
    let prefix = prefix.trim_end_matches('/');
    path.strip_prefix(prefix)
        .filter(|rest| rest.is_empty() || rest.starts_with('/'))
        .map(|_| prefix.len())
}

/// Whether some server, or a proxy and then a server, would read other segments in it than we do.
fn is_ambiguous(path: &str) -> bool {
    path.split('/').any(|segment| {
        let mut segment = segment.to_owned();
        for _ in 0..3 {
            segment = percent_decode_str(&segment).decode_utf8_lossy().into_owned();
        }
        let is_dots =
            matches!(segment.split([';', '?', '#']).next().map(str::trim), Some("." | ".."));
        is_dots
            || segment.contains(['/', '\\', char::REPLACEMENT_CHARACTER])
            || segment.contains(char::is_control)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(grant: serde_json::Value, url: &str) -> Result<(bool, usize), Miss> {
        let policy = Policy::new(&serde_json::from_value(grant).unwrap()).unwrap();
        let written: http::Uri = url.parse().unwrap();
        policy.check(
            &Target {
                method: &Method::GET,
                url: &url.parse().unwrap(),
                written_path: written.path(),
            },
            Access::Read,
        )
    }

    #[test]
    fn a_wildcard_covers_subdomains_and_nothing_else() {
        let allows = |url| check(serde_json::json!({"url": "https://*.corp.example"}), url).is_ok();
        assert!(allows("https://a.corp.example/") && allows("https://A.b.CORP.example:443/x"));
        for other in [
            "https://corp.example/",
            "https://evilcorp.example/",
            "https://a.corp.example.evil.example/",
            "http://a.corp.example/",
            "https://a.corp.example:444/",
        ] {
            assert!(!allows(other), "{other}");
        }
    }

    #[test]
    fn a_prefix_ends_at_a_segment_and_cannot_be_climbed_out_of() {
        let under = |path| {
            check(
                serde_json::json!({"url": "http://h.example/v1/"}),
                &format!("http://h.example{path}"),
            )
            .map(drop)
        };
        assert_eq!([under("/v1"), under("/v1/a..b?x=../y"), under("/v1/%E6%97%A5")], [Ok(()); 3]);
        assert_eq!(
            [under("/v1-admin"), under("/v1/../admin"), under("/v1/%2e%2e/admin")],
            [Err(Miss::Path); 3]
        );
        for path in [
            "/v1/..%2fadmin",
            "/v1/..;/admin",
            "/v1/%252e%252e/admin",
            "/v1/a%5Cb",
            "/v1/%c0%ae%c0%ae/x",
            "/v1%2fx",
            "/v1/a/../b",
        ] {
            assert_eq!(under(path), Err(Miss::AmbiguousPath), "{path}");
        }
    }
}
