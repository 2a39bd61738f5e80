//! Reads a mailbox as people write one.

use lettre::Address;
use lettre::message::Mailbox;
use tidings_core::invalid::{Invalid, check_text};
use tidings_core::limits::PLACE_BYTES_MAX;

/// The domain comes back in ASCII, which every server takes.
pub fn parse(field: &str, text: &str) -> Result<Mailbox, Invalid> {
    check_text(field, text, PLACE_BYTES_MAX)?;
    let read = text.parse().ok().or_else(|| with_unquoted_name(text.trim()));
    read.and_then(with_ascii_domain).ok_or_else(|| {
        let forms = "write one as \"ana@example.com\" or \"Ana <ana@example.com>\"";
        Invalid::new(field, format!("{text:?} is not one mailbox; {forms}"))
    })
}

/// A pattern such as `{{ name }} <{{ email }}>` puts no quotes around `Doe, Jane (HR)`.
fn with_unquoted_name(text: &str) -> Option<Mailbox> {
    let (name, email) = text.strip_suffix('>')?.rsplit_once('<')?;
    let may_be_several = name.contains(['@', '<', '>']);
    let email = email.parse().ok().filter(|_| !may_be_several)?;
    Some(Mailbox::new(Some(name.trim().to_owned()), email))
}

fn with_ascii_domain(Mailbox { name, email }: Mailbox) -> Option<Mailbox> {
    let email = if email.domain().is_ascii() {
        email
    } else {
        Address::new(email.user(), idna::domain_to_ascii(email.domain()).ok()?).ok()?
    };
    Some(Mailbox::new(name.filter(|name| !name.trim().is_empty()), email))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_optional_and_needs_no_quotes() {
        for (text, name, email) in [
            ("ana@example.com", None, "ana@example.com"),
            (" <ana@example.com>", None, "ana@example.com"),
            ("李 雷 <li@例子.example>", Some("李 雷"), "li@xn--fsqu00a.example"),
            ("\"Doe, Jane\" <j@example.com>", Some("Doe, Jane"), "j@example.com"),
            ("Doe, Jane (HR) <j@example.com>", Some("Doe, Jane (HR)"), "j@example.com"),
        ] {
            let mailbox = parse("to", text).unwrap();
            assert_eq!((mailbox.name.as_deref(), mailbox.email.as_ref()), (name, email));
        }
    }

    #[test]
    fn none_or_several_are_refused() {
        for text in [
            "",
            "ana",
            "Ana <>",
            "Ana ana@example.com",
            "a@example.com, b@example.com",
            "a@example.com; B <b@example.com>",
            "A <a@example.com>, B <b@example.com>",
        ] {
            assert!(parse("to", text).is_err(), "{text}");
        }
    }
}
