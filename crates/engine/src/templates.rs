//! The operator's templates, which fill in a message when it is accepted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind, UndefinedBehavior, Value};
use serde_json::value::RawValue;
use tidings_core::invalid::Invalid;
use tidings_core::locale::{check_locale, suiting};
use tidings_core::message::{Message, Rendered};

/// The name decides the escaping, so only the last is escaped as HTML.
const PARTS: [&str; 3] = ["title.txt", "text.txt", "body.html"];
const LINK: &str = "unsubscribe_url";
const EXAMPLE_LINK: &str = "https://example.com/unsubscribe";
/// Its title and its text. They have no words of their own, and so suit any language.
const PLAIN_DIGEST: [&str; 2] = [
    "{{ items[0].title | default(category) | default('') }} (+{{ count - 1 }})",
    "{% for item in items %}{% for line in [item.title, item.text, item.url] if line %}{{ line }}\n{% endfor %}\n{% endfor %}",
];
/// Bounds the time and the memory of one part.
const FUEL: u64 = 2_000_000;

#[derive(Debug, thiserror::Error)]
pub enum TemplateError {
    #[error("cannot read {}", .0.display())]
    Unreadable(PathBuf, #[source] std::io::Error),
    #[error("{}: a template's folder holds any of title.txt, text.txt and body.html, a folder of the same for each language, such as de or zh-TW, and nothing else", .0.display())]
    Layout(PathBuf),
    #[error(transparent)]
    Syntax(#[from] minijinja::Error),
}

#[derive(Clone)]
pub struct Templates {
    environment: Arc<Environment<'static>>,
    names: Vec<String>,
    /// For each name, those that it is translated into.
    locales: BTreeMap<String, Vec<String>>,
}

impl Default for Templates {
    fn default() -> Self {
        Self { environment: Arc::new(environment()), names: Vec::new(), locales: BTreeMap::new() }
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
    /// Reads and compiles `NAME/{title.txt,text.txt,body.html}`, and the same in `NAME/LOCALE/`. Files in the folder itself are
    /// there to be extended or included.
    pub fn load(folder: &Path) -> Result<Self, TemplateError> {
        let mut environment = environment();
        let (mut names, mut all_locales) = (Vec::new(), BTreeMap::new());
        for (name, path) in entries(folder)? {
            if !path.is_dir() {
                environment.add_template_owned(name, read(&path)?)?;
                continue;
            }
            let mut locales = Vec::new();
            for (locale, path) in add_parts(&mut environment, &name, &path)? {
                let is_nested =
                    !add_parts(&mut environment, &format!("{name}/{locale}"), &path)?.is_empty();
                if is_nested || check_locale("", &locale).is_err() {
                    return Err(TemplateError::Layout(path));
                }
                locales.push(locale);
            }
            if !PARTS.iter().any(|part| environment.get_template(&format!("{name}/{part}")).is_ok())
            {
                return Err(TemplateError::Layout(path));
            }
            all_locales.insert(name.clone(), locales);
            names.push(name);
        }
        Ok(Self { environment: Arc::new(environment), names, locales: all_locales })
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

    /// A preview, with an example for `unsubscribe_url`. The template sees each of `vars` by name, and `data`.
    pub fn render(
        &self,
        name: &str,
        locale: Option<&str>,
        vars: Option<&RawValue>,
        data: Option<&RawValue>,
    ) -> Result<Rendered, Invalid> {
        self.check_name(name)?;
        locale.iter().try_for_each(|locale| check_locale("locale", locale))?;
        self.render_for(name, locale, &context(vars, data, Some(EXAMPLE_LINK))?)
    }

    /// Fills in the message from the template that it names, if any, in each of its languages.
    pub fn fill(&self, message: &mut Message, has_links: bool) -> Result<(), Invalid> {
        let Some(name) = message.template.clone() else { return Ok(()) };
        self.check_name(&name)?;
        // By chance, so that no text that a user wrote can hold it, and draw the link into itself.
        let made = || format!("unsubscribe-{}", uuid::Uuid::new_v4().simple());
        let has_link = has_links && message.category_to_leave().is_some();
        let placeholder =
            has_link.then(|| message.unsubscribe_placeholder.clone().unwrap_or_else(made));
        let context =
            context(message.vars.as_deref(), message.data.as_deref(), placeholder.as_deref())?;
        let mut is_used = false;
        let mut render = |folder: &str| {
            let mut rendered = self.render_folder(folder, &context)?;
            for part in rendered.parts().into_iter().flatten() {
                is_used |= placeholder.as_ref().is_some_and(|text| part.contains(text));
            }
            Ok::<_, Invalid>(rendered)
        };
        for locale in &self.locales[&name] {
            render(&format!("{name}/{locale}"))?.fill_translation(locale, message);
        }
        render(&name)?.fill(message);
        if is_used {
            message.unsubscribe_placeholder = placeholder;
        }
        Ok(())
    }

    /// From `digest-CATEGORY`, or else `digest`. With neither, several messages make a plain list,
    /// and one is best sent as it is, which is `None`.
    pub fn digest(
        &self,
        category: Option<&str>,
        locale: Option<&str>,
        mut vars: serde_json::Value,
        count: usize,
    ) -> Result<Option<Rendered>, Invalid> {
        drop_nulls(&mut vars);
        let (names, context) =
            (category.map(|category| format!("digest-{category}")), Value::from(Serde(vars)));
        match names
            .into_iter()
            .chain(["digest".into()])
            .find(|name| self.locales.contains_key(name))
        {
            Some(name) => self.render_for(&name, locale, &context).map(Some),
            None if count == 1 => Ok(None),
            None => {
                let [title, text] = PLAIN_DIGEST.map(|source| {
                    self.environment.render_str(source, context.clone()).map_err(explain)
                });
                Ok(Some(Rendered { title: Some(title?), text: Some(text?), html: None }))
            }
        }
    }

    fn render_for(
        &self,
        name: &str,
        locale: Option<&str>,
        context: &Value,
    ) -> Result<Rendered, Invalid> {
        let offered = self.locales[name].iter().map(String::as_str);
        let folders = locale.map(|locale| suiting(locale, offered)).unwrap_or_default();
        let mut best = Message::default();
        for folder in
            folders.into_iter().map(|locale| format!("{name}/{locale}")).chain([name.into()])
        {
            self.render_folder(&folder, context)?.fill(&mut best);
        }
        Ok(Rendered { title: best.title, text: best.text, html: best.html })
    }

    fn render_folder(&self, folder: &str, context: &Value) -> Result<Rendered, Invalid> {
        let [title, text, html] = PARTS.map(|part| {
            let template = self.environment.get_template(&format!("{folder}/{part}")).ok();
            template.map(|template| template.render(context.clone())).transpose().map_err(explain)
        });
        Ok(Rendered {
            title: title?.map(|title| title.trim().to_owned()),
            text: text?,
            html: html?,
        })
    }
}

fn explain(error: minijinja::Error) -> Invalid {
    let mut problem = error.to_string();
    if problem.contains(LINK) {
        problem += "; it is there only with `public_url` in the configuration, for a message that has a `category` and is not `required`";
    }
    Invalid::new("template", problem)
}

/// Returns the folders inside.
fn add_parts(
    environment: &mut Environment<'static>,
    name: &str,
    folder: &Path,
) -> Result<Vec<(String, PathBuf)>, TemplateError> {
    let (folders, files): (Vec<_>, Vec<_>) =
        entries(folder)?.into_iter().partition(|(_, path)| path.is_dir());
    for (part, path) in files {
        if !PARTS.contains(&part.as_str()) {
            return Err(TemplateError::Layout(path));
        }
        environment.add_template_owned(format!("{name}/{part}"), read(&path)?)?;
    }
    Ok(folders)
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
        let context = context(vars, data, None)?;
        let rendered =
            self.0.get_template(Self::NAME).and_then(|template| template.render(context));
        rendered.map_err(|error| Invalid::new(field, error))
    }
}

fn context(
    vars: Option<&RawValue>,
    data: Option<&RawValue>,
    link: Option<&str>,
) -> Result<Value, Invalid> {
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
    if let Some(link) = link {
        context.entry(LINK.into()).or_insert(link.into());
    }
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
