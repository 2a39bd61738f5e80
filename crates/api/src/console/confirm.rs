//! The question before something that is hard to undo.

use askama::Template;

use super::operator::Operator;

#[derive(Template)]
#[template(path = "confirm.html")]
pub struct Confirm {
    pub me: Operator,
    pub question: String,
    pub about: Vec<(&'static str, String)>,
    pub consequence: &'static str,
    pub is_final: bool,
    pub button: String,
    /// Where a yes posts `fields`.
    pub action: &'static str,
    pub fields: Vec<(String, String)>,
    pub back: String,
}
