use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::HeaderMap;

/// How long a server asks its client to wait: in milliseconds, in seconds, or until a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name, unit: f64| {
        Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * unit).ok()
    };
    number("retry-after-ms", 0.001).or_else(|| number("retry-after", 1.0)).or_else(|| {
        let until = DateTimeParser::new().parse_timestamp(header("retry-after")?).ok()?;
        until.duration_since(Timestamp::now()).try_into().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(name: &'static str, value: &str) -> Option<u64> {
        let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
        retry_after(&headers).map(|wait| wait.as_secs())
    }

    #[test]
    fn each_form_is_read_and_nonsense_is_not() {
        assert_eq!(seconds("retry-after", "7"), Some(7));
        assert_eq!(seconds("retry-after-ms", "2500"), Some(2));
        assert!(seconds("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT") > Some(1_000_000));
        for nonsense in ["-1", "NaN", "soon", "Sun, 06 Nov 1994 08:49:37 GMT"] {
            assert_eq!(seconds("retry-after", nonsense), None);
        }
    }
}
