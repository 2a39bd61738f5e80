//! Why input is refused.

use std::fmt::Display;
use std::ops::RangeInclusive;

use crate::limits::NAME_BYTES_MAX;

/// Input that breaks a rule: the field, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    pub field: String,
    pub problem: String,
    /// The input is well formed, but past a size limit.
    pub too_large: bool,
}

impl Invalid {
    pub fn new(field: impl Display, problem: impl Display) -> Self {
        Self { field: field.to_string(), problem: problem.to_string(), too_large: false }
    }

    pub fn too_large(field: impl Display, problem: impl Display) -> Self {
        Self { too_large: true, ..Self::new(field, problem) }
    }

    /// Says which message of a batch is at fault.
    pub fn in_batch(self, index: usize) -> Self {
        Self { field: format!("messages[{index}].{}", self.field), ..self }
    }
}

/// Checks a text that names something, and so may stand in a URL's path, a header or a log line.
pub fn check_name(field: &str, name: &str) -> Result<(), Invalid> {
    match name {
        "" => Err(Invalid::new(field, "the name is empty")),
        "." | ".." => Err(Invalid::new(
            field,
            format!("{name:?} cannot stand in a URL's path; choose another name"),
        )),
        _ => check_text(field, name, NAME_BYTES_MAX),
    }
}

/// Checks a text that may stand in a header or a log line.
pub fn check_text(field: &str, text: &str, bytes_max: usize) -> Result<(), Invalid> {
    let problem = if text.len() > bytes_max {
        format!("{} bytes long, and the limit is {bytes_max}", text.len())
    } else if text.bytes().any(|byte| byte.is_ascii_control()) {
        format!("{text:?} holds a control character; remove it")
    } else {
        return Ok(());
    };
    Err(Invalid::new(field, problem))
}

pub fn check_range<T: PartialOrd + Display>(
    field: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<T, Invalid> {
    if range.contains(&value) {
        return Ok(value);
    }
    let (least, most) = range.into_inner();
    Err(Invalid::new(field, format!("{value} is out of range; give {least} to {most}")))
}

pub fn check_count(field: &str, count: usize, most: usize) -> Result<(), Invalid> {
    if count <= most {
        return Ok(());
    }
    Err(Invalid::new(field, format!("too many entries: the limit is {most}; split them up")))
}
