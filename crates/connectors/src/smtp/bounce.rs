//! Tells a mailbox that does not exist from any other refusal of a recipient.
//!
//! In doubt it is not one: a wrong guess would keep all further mail from a person.

/// From RFC 3463: no such mailbox, no such domain, bad syntax, and moved away. From RFC 7505: null MX.
const STATUSES: [&str; 5] = ["5.1.1", "5.1.2", "5.1.3", "5.1.6", "5.1.10"];
/// These two lists are for servers that give no enhanced status.
const CODES: [u16; 3] = [550, 551, 553];
const WORDS: [&str; 11] = [
    "no such user",
    "no such mailbox",
    "no such recipient",
    "user unknown",
    "recipient unknown",
    "unknown user",
    "unknown recipient",
    "user not found",
    "mailbox not found",
    "does not exist",
    "doesn't exist",
];
/// Many servers keep their objections, even to the sender, until they hear a recipient.
const OTHER_CAUSES: [&str; 8] =
    ["sender", "relay", "policy", "spam", "blocked", "blacklist", "blocklist", "quota"];
/// Postfix's name for the list of mailboxes that it has looked in.
const NOT_ABOUT_RELAYING: &str = "relay recipient table";

/// `reply` answers RCPT, and starts with `code`.
pub fn says_no_such_mailbox(code: u16, reply: &str) -> bool {
    let reply = reply.to_ascii_lowercase();
    let words = || reply.split_whitespace().skip(1);
    // A mailbox or a link that is quoted may hold any word.
    let prose = Vec::from_iter(words().filter(|word| !word.contains('@') && !word.contains("://")));
    let prose = prose.join(" ").replace(NOT_ABOUT_RELAYING, "");
    let has_any = |phrases: &[&str]| phrases.iter().any(|phrase| prose.contains(phrase));
    let is_said = match words().find_map(enhanced_status) {
        Some(status) => code >= 500 && STATUSES.contains(&status),
        None => CODES.contains(&code) && has_any(&WORDS),
    };
    is_said && !has_any(&OTHER_CAUSES)
}

/// Also as qmail writes it, `(#5.1.1)`.
fn enhanced_status(word: &str) -> Option<&str> {
    let status = word.trim_matches(['(', '#', ')', ':', ',']);
    let parts = Vec::from_iter(status.split('.'));
    let is_number = |part: &&str| part.parse::<u16>().is_ok();
    (matches!(parts[..], ["4" | "5", _, _]) && parts.iter().all(is_number)).then_some(status)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bounces(reply: &str) -> bool {
        says_no_such_mailbox(reply[..3].parse().unwrap(), reply)
    }

    #[test]
    fn a_mailbox_that_does_not_exist_is_known_by_its_status_or_else_by_the_words() {
        for reply in [
            "550 5.1.1 <spam@example.com>: User unknown in relay recipient table",
            "550 5.1.2 bad domain",
            "501 5.1.3 bad syntax",
            "551 5.1.6 moved",
            "556 5.1.10 null MX",
            "550 sorry, nobody by that name (#5.1.1)",
            "550 No Such User here",
            "553 that mailbox does not exist",
        ] {
            assert!(bounces(reply), "{reply}");
        }
    }

    #[test]
    fn no_other_refusal_passes_for_one() {
        for reply in [
            "450 4.1.1 user unknown",
            "450 5.1.1 user unknown",
            "550 5.7.1 no such user",
            "550 5.1.11 other",
            "553 5.1.8 domain does not exist",
            "552 5.2.2 mailbox full",
            "550 5.2.1 mailbox disabled",
            "550 5.1.1 <hr@example.com>: Sender address rejected: User unknown",
            "550 5.1.1 relaying denied",
            "550 Sender verify failed: no such user",
            "550 unknown user, or blocked as spam",
            "550 mailbox unavailable",
            "554 no such user",
            "550",
        ] {
            assert!(!bounces(reply), "{reply}");
        }
    }
}
