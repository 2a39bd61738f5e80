//! Chooses among translations.

use crate::invalid::Invalid;
use crate::text::excerpt;

const TAG_BYTES_MAX: usize = 35;

pub fn check_locale(field: &str, locale: &str) -> Result<(), Invalid> {
    let mut parts = locale.split(['-', '_']);
    let is_language = |part: &str| {
        (2..=3).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_alphabetic())
    };
    let is_subtag = |part: &str| {
        (1..=8).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_alphanumeric())
    };
    if locale.len() <= TAG_BYTES_MAX
        && parts.next().is_some_and(is_language)
        && parts.all(is_subtag)
    {
        return Ok(());
    }
    Err(Invalid::new(
        field,
        format!("{:?} is not a language tag; write one like \"de\" or \"zh-TW\"", excerpt(locale)),
    ))
}

/// Those of `offered` that suit `wanted`, best first: for `zh-Hant-TW`, itself, `zh-TW`, `zh-Hant`, `zh`.
/// Neither case nor `_` in place of `-` makes a difference.
pub fn suiting<'a>(wanted: &str, offered: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let wanted: Vec<&str> = wanted.split(['-', '_']).collect();
    let position = |part: &str| wanted.iter().position(|own| own.eq_ignore_ascii_case(part));
    let mut suiting: Vec<(usize, &str)> = offered
        .filter_map(|tag| {
            let positions: Vec<usize> =
                tag.split(['-', '_']).map(position).collect::<Option<_>>()?;
            (positions[0] == 0).then(|| (positions.iter().map(|position| 1 << position).sum(), tag))
        })
        .collect();
    suiting.sort_by_key(|&(closeness, _)| std::cmp::Reverse(closeness));
    suiting.into_iter().map(|(_, tag)| tag).collect()
}
