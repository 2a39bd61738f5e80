//! The operator's templates, which fill in a message when it is accepted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind, UndefinedBehavior, Value};
use serde_json::value::RawValue;
use tidings_core::invalid::Invalid;
use tidings_core::message::Rendered;

/// The name decides the escaping, so only the last is escaped as HTML.
const PARTS: [&str; 3] = ["title.txt", "text.txt", "body.html"];
/// Bounds the time and the memory of one part.
const FUEL: u64 = 2_000_000;

#[derive(Debug, thiserror::Error)]
pub enum TemplateError {
    #[error("cannot read {}", .0.display())]
    Unreadable(PathBuf, #[source] std::io::Error),
    #[error("{}: a template's folder holds any of title.txt, text.txt and body.html, and nothing else", .0.display())]
    Layout(PathBuf),
    #[error(transparent)]
    Syntax(#[from] minijinja::Error),
}

#[derive(Clone)]
pub struct Templates {
    environment: Arc<Environment<'static>>,
    names: Vec<String>,
}

impl Default for Templates {
    fn default() -> Self {
        Self { environment: Arc::new(environment()), names: Vec::new() }
    }
}

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    // A missing variable may be tested with `if`, but not printed.
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    // Makes errors name the variable.
    environment.set_debug(true);
    environment.set_fuel(Some(FUEL));
    environment.set_formatter(|output, state, value| match value.is_none() {
        true => {
            Err(minijinja::Error::new(ErrorKind::UndefinedError, "a value that is printed is null"))
        }
        false => minijinja::escape_formatter(output, state, value),
    });
    environment
}

impl Templates {
    /// Reads and compiles `NAME/{title.txt,text.txt,body.html}`. Files in the folder itself are
    /// there to be extended or included.
    pub fn load(folder: &Path) -> Result<Self, TemplateError> {
        let mut environment = environment();
        let mut names = Vec::new();
        for (name, path) in entries(folder)? {
            if !path.is_dir() {
                environment.add_template_owned(name, read(&path)?)?;
                continue;
            }
            let parts = entries(&path)?;
            if parts.is_empty() {
                return Err(TemplateError::Layout(path));
            }
            for (part, path) in parts {
                if !PARTS.contains(&part.as_str()) {
                    return Err(TemplateError::Layout(path));
                }
                environment.add_template_owned(format!("{name}/{part}"), read(&path)?)?;
            }
            names.push(name);
        }
        Ok(Self { environment: Arc::new(environment), names })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn check_name(&self, name: &str) -> Result<(), Invalid> {
        if self.names.iter().any(|known| known == name) {
            return Ok(());
        }
        let known = if self.names.is_empty() { "none".to_owned() } else { self.names.join(", ") };
        Err(Invalid::new(
            "template",
            format!(
                "there is no {:?}; those read at the start are: {known}",
                tidings_core::shorten(name, 60)
            ),
        ))
    }

    /// The template sees each of `vars` by name, and `data`.
    pub fn render(
        &self,
        name: &str,
        vars: Option<&RawValue>,
        data: Option<&RawValue>,
    ) -> Result<Rendered, Invalid> {
        self.check_name(name)?;
        let context = context(vars, data)?;
        let [title, text, html] = PARTS.map(|part| {
            let template = self.environment.get_template(&format!("{name}/{part}")).ok();
            let rendered = template.map(|template| template.render(context.clone())).transpose();
            rendered.map_err(|error| Invalid::new("template", error))
        });
        Ok(Rendered {
            title: title?.map(|title| title.trim().to_owned()),
            text: text?,
            html: html?,
        })
    }
}

/// A short template in a setting or a flag, such as `mail:{{ data.email }}`.
#[derive(Clone)]
pub struct Pattern(Arc<Environment<'static>>);

impl Pattern {
    const NAME: &str = "the pattern";

    pub fn new(text: &str) -> Result<Self, minijinja::Error> {
        let mut environment = environment();
        environment.add_template_owned(Self::NAME, text.to_owned())?;
        Ok(Self(Arc::new(environment)))
    }

    /// It sees what a template would. `field` is for the error.
    pub fn render(
        &self,
        field: &str,
        vars: Option<&RawValue>,
        data: Option<&RawValue>,
    ) -> Result<String, Invalid> {
        let context = context(vars, data)?;
        let rendered =
            self.0.get_template(Self::NAME).and_then(|template| template.render(context));
        rendered.map_err(|error| Invalid::new(field, error))
    }
}

fn context(vars: Option<&RawValue>, data: Option<&RawValue>) -> Result<Value, Invalid> {
    let vars = vars.map(|vars| serde_json::from_str(vars.get())).transpose();
    let mut context: BTreeMap<String, serde_json::Value> =
        vars.map_err(|_| Invalid::new("vars", "must be a JSON object"))?.unwrap_or_default();
    if let Some(data) = data {
        context.insert(
            "data".into(),
            serde_json::from_str(data.get()).map_err(|error| Invalid::new("data", error))?,
        );
    }
    // As everywhere, null is the same as missing.
    context.values_mut().for_each(drop_nulls);
    context.retain(|_, value| !value.is_null());
    Ok(Value::from(Serde(context)))
}

fn drop_nulls(value: &mut serde_json::Value) {
    match value {
        serde_json::Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        serde_json::Value::Array(elements) => elements.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// By name, without the hidden ones and the backups that editors and file managers leave.
fn entries(folder: &Path) -> Result<BTreeMap<String, PathBuf>, TemplateError> {
    let listed = folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let listed = listed.map_err(|error| TemplateError::Unreadable(folder.to_owned(), error))?;
    let named = listed
        .into_iter()
        .map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()));
    Ok(named.filter(|(name, _)| !name.starts_with('.') && !name.ends_with('~')).collect())
}

fn read(file: &Path) -> Result<String, TemplateError> {
    let text = std::fs::read_to_string(file)
        .map_err(|error| TemplateError::Unreadable(file.to_owned(), error))?;
    // As Windows saves it, a file would put a byte-order mark and carriage returns into messages.
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
