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
    let problem = if name.is_empty() {
        "the name is empty".to_owned()
    } else if name.len() > NAME_BYTES_MAX {
        format!("{} bytes long, and the limit is {NAME_BYTES_MAX}", name.len())
    } else if name.bytes().any(|byte| byte.is_ascii_control()) {
        format!("{name:?} holds a control character; remove it")
    } else if matches!(name, "." | "..") {
        format!("{name:?} cannot stand in a URL's path; choose another name")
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
    Err(Invalid::new(field, format!("{count} entries, and the limit is {most}; split them up")))
}
