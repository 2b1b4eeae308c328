//! Finds what an interpreter would run as code among a command's arguments.

use std::path::Path;

/// A single letter is a short option, and a word a long one.
struct Interpreter {
    names: &'static [&'static str],
    /// Options whose value is code.
    code: &'static [&'static str],
    /// Other options that take a value.
    valued: &'static [&'static str],
    grammar: Grammar,
}

#[derive(PartialEq)]
enum Grammar {
    /// The code is the first operand, wherever its option stood.
    Shell,
    /// What follows the code is the code's own.
    OneProgram,
    /// More options, and more code, may follow it.
    Pieces,
}

const INTERPRETERS: [Interpreter; 7] = [
    Interpreter {
        names: &["sh", "bash", "dash", "zsh", "ksh"],
        code: &["c"],
        valued: &["o", "O", "rcfile", "init-file"],
        grammar: Grammar::Shell,
    },
    Interpreter {
        names: &["fish"],
        code: &["c", "C", "command", "init-command"],
        valued: &[],
        grammar: Grammar::Pieces,
    },
    Interpreter {
        names: &["python"],
        code: &["c", "m"],
        valued: &["W", "X"],
        grammar: Grammar::OneProgram,
    },
    Interpreter {
        names: &["perl"],
        code: &["e", "E"],
        valued: &["I", "M", "m"],
        grammar: Grammar::Pieces,
    },
    Interpreter {
        names: &["ruby"],
        code: &["e"],
        valued: &["I", "r", "C", "E"],
        grammar: Grammar::Pieces,
    },
    Interpreter {
        names: &["node", "nodejs"],
        code: &["e", "p", "eval", "print"],
        valued: &["r", "require", "import", "env-file"],
        grammar: Grammar::Pieces,
    },
    Interpreter {
        names: &["php"],
        code: &["r", "R", "B", "E"],
        valued: &["c", "d"],
        grammar: Grammar::Pieces,
    },
];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Code<'a> {
    pub(super) inline: Vec<&'a str>,
    /// The script is the first of these that is a file. Another may be the value of an option that is not listed here.
    pub(super) files: Vec<&'a str>,
}

impl<'a> Code<'a> {
    /// Another program, such as `timeout`, may start the interpreter.
    pub(super) fn find(program: &Path, arguments: &'a [String]) -> Self {
        let words = std::iter::once(program).chain(arguments.iter().map(Path::new));
        let mut all = Self::default();
        // A word may also be the name of a container, so each is read.
        for (position, word) in words.enumerate() {
            if let Some(interpreter) = Interpreter::named(word) {
                interpreter.read(&arguments[position..], &mut all);
            }
        }
        all
    }
}

impl Interpreter {
    fn named(program: &Path) -> Option<&'static Self> {
        let is_assignment = program.to_str()?.contains('=');
        let name = program.file_name().filter(|_| !is_assignment)?.to_str()?;
        let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        INTERPRETERS.iter().find(|interpreter| interpreter.names.contains(&name))
    }

    fn read<'a>(&self, arguments: &'a [String], code: &mut Code<'a>) {
        let mut words = arguments.iter().map(String::as_str).peekable();
        let (mut has_code, mut may_be_a_value) = (false, false);
        while let Some(word) = words.next() {
            if !word.starts_with(['-', '+']) {
                match (has_code, &self.grammar) {
                    (false, _) => code.files.push(word),
                    (true, Grammar::Shell) => code.inline.push(word),
                    (true, Grammar::OneProgram | Grammar::Pieces) => {}
                }
                if std::mem::take(&mut may_be_a_value) {
                    continue;
                }
                return;
            }
            may_be_a_value = self.grammar == Grammar::Pieces
                && word.starts_with("--")
                && word != "--"
                && !word.contains('=');
            for (option, attached) in options_in(word) {
                let is_code = self.code.contains(&option);
                has_code |= is_code;
                if self.grammar == Grammar::Shell {
                    if self.valued.contains(&option) {
                        words.next();
                    }
                } else if is_code || self.valued.contains(&option) {
                    // Node's `-pe` and `-p -e` are two options, and not the code `e`.
                    let is_of_code =
                        |rest: &str| is_code && self.code.contains(&rest.trim_start_matches('-'));
                    let value = match attached.is_empty() || is_of_code(attached) {
                        true => words.next_if(|next| !(next.starts_with('-') && is_of_code(next))),
                        false => Some(attached),
                    };
                    code.inline.extend(value.filter(|_| is_code));
                    may_be_a_value = false;
                    break;
                }
            }
            if has_code && self.grammar == Grammar::OneProgram {
                return;
            }
        }
    }
}

/// Each option of `--name=value` or `-abc`, with what follows it in the word.
fn options_in(word: &str) -> Vec<(&str, &str)> {
    if let Some(long) = word.strip_prefix("--") {
        return vec![long.split_once('=').unwrap_or((long, ""))];
    }
    let letters = word.char_indices().skip(1);
    letters.map(|(start, letter)| word[start..].split_at(letter.len_utf8())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_is_told_from_options_and_data() {
        let cases: &[(&str, &[&str], &[&str])] = &[
            ("bash -eu -o nounset -c CODE name data", &["CODE"], &[]),
            ("bash -c -euo pipefail CODE", &["CODE"], &[]),
            ("bash deploy.sh -c data", &[], &["deploy.sh"]),
            ("sh -e -- run.sh", &[], &["run.sh"]),
            ("timeout 5 sh run.sh", &[], &["run.sh"]),
            ("env SHELL=/bin/bash sh -c CODE", &["CODE"], &[]),
            ("env SHELL=/bin/bash make test", &[], &[]),
            ("docker exec php sh -c CODE", &["CODE"], &["sh"]),
            ("env A=1 python3.11 -u -W ignore job.py -c", &[], &["job.py"]),
            ("python -m pytest -c data", &["pytest"], &[]),
            ("python -cCODE", &["CODE"], &[]),
            ("perl -Mfeature=say -e ONE -ne TWO data", &["ONE", "TWO"], &[]),
            ("node -p CODE", &["CODE"], &[]),
            ("node -pe CODE", &["CODE"], &[]),
            ("node -p -e CODE", &["CODE"], &[]),
            ("node -r module --eval=CODE", &["CODE"], &[]),
            ("node --title a -e CODE", &["CODE"], &["a"]),
            ("node --loader a app.js data", &[], &["a", "app.js"]),
            ("php -d a=1 -r CODE", &["CODE"], &[]),
            ("make -e test", &[], &[]),
        ];
        for (line, inline, files) in cases {
            let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
            let found = Code::find(Path::new(&words[0]), &words[1..]);
            assert_eq!(found, Code { inline: inline.to_vec(), files: files.to_vec() }, "{line}");
        }
    }
}
