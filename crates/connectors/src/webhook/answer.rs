//! What an endpoint's answer means.

use std::time::{Duration, SystemTime};

use reqwest::Response;
use reqwest::header::RETRY_AFTER;
use tidings_core::limits::RETRY_AFTER_MAX;
use tidings_core::time::Span;
use tidings_engine::connector::Report;
use tokio::time::timeout;

/// A body that is read to its end leaves the connection fit for the next request.
const BODY_BYTES_MAX: usize = 16 << 10;
const EXCERPT_CHARS_MAX: usize = 300;
/// For an overloaded endpoint that does not say how long to wait.
const SHORT_REST: Span = Span::seconds(1);

/// The status decides, so the body gets only `patience` to come. Error pages tend to quote the
/// request, so `secrets` are blanked in it.
pub async fn judge(mut response: Response, patience: Duration, secrets: &[String]) -> Report {
    let status = response.status();
    let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    let rest = asked.and_then(|value| retry_after(value, SystemTime::now())).or(matches!(
        status.as_u16(),
        429 | 502 | 504
    )
    .then_some(SHORT_REST));

    let mut body = Vec::new();
    let _ = timeout(patience, async {
        while body.len() < BODY_BYTES_MAX
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    })
    .await;

    let mut said = format!("HTTP {status}");
    if status.is_redirection() {
        said += " (redirects are not followed)";
    }
    let excerpt = excerpt(&body, secrets);
    if !excerpt.is_empty() {
        said = format!("{said}: {excerpt}");
    }
    match rest {
        _ if status.is_success() => Report::Delivered(said),
        Some(rest) => Report::Busy(said, rest),
        None => Report::Failed(said),
    }
}

fn excerpt(body: &[u8], secrets: &[String]) -> String {
    let text = String::from_utf8_lossy(body).into_owned();
    let text = secrets.iter().fold(text, |text, secret| text.replace(secret, "***"));
    String::from_iter(text.trim().chars().take(EXCERPT_CHARS_MAX)).replace(char::is_control, " ")
}

fn retry_after(value: &str, now: SystemTime) -> Option<Span> {
    let wait = if !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit()) {
        Duration::from_secs(value.parse().unwrap_or(u64::MAX))
    } else {
        httpdate::parse_http_date(value).ok()?.duration_since(now).unwrap_or_default()
    };
    Some(wait.as_millis().try_into().map_or(RETRY_AFTER_MAX, Span).min(RETRY_AFTER_MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_has_a_limit() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:00 GMT").unwrap();
        for (value, wait) in [
            ("120", Some(Span::minutes(2))),
            ("Sun, 06 Nov 1994 08:49:37 GMT", Some(Span::seconds(37))),
            ("Sat, 05 Nov 1994 08:49:37 GMT", Some(Span::ZERO)),
            ("99999999999999999999999", Some(RETRY_AFTER_MAX)),
            ("-1", None),
            ("soon", None),
            ("", None),
        ] {
            assert_eq!(retry_after(value, now), wait, "{value}");
        }
    }
}
