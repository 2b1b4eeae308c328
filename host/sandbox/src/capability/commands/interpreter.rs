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
    pub(super) file: Option<&'a str>,
}

impl<'a> Code<'a> {
    /// Another program, such as `timeout`, may start the interpreter.
    pub(super) fn find(program: &Path, arguments: &'a [String]) -> Self {
        let words = std::iter::once(program).chain(arguments.iter().map(Path::new));
        let named = |(position, word)| Some((position, Interpreter::named(word)?));
        let Some((position, interpreter)) = words.enumerate().find_map(named) else {
            return Self::default();
        };
        let code = interpreter.read(&arguments[position..]);
        // To most programs, as to `grep python notes.txt`, the name is only a word.
        let is_started = position == 0 || program.ends_with("env");
        Self { file: code.file.filter(|_| is_started), ..code }
    }
}

impl Interpreter {
    fn named(program: &Path) -> Option<&'static Self> {
        let name = program.file_name()?.to_str()?;
        let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        INTERPRETERS.iter().find(|interpreter| interpreter.names.contains(&name))
    }

    fn read<'a>(&self, arguments: &'a [String]) -> Code<'a> {
        let mut words = arguments.iter().map(String::as_str);
        let (mut inline, mut is_operand_code) = (Vec::new(), false);
        while let Some(word) = words.next() {
            if !word.starts_with(['-', '+']) {
                inline.extend(is_operand_code.then_some(word));
                return Code { file: inline.is_empty().then_some(word), inline };
            }
            for (option, attached) in options_in(word) {
                let is_code = self.code.contains(&option);
                if self.grammar == Grammar::Shell {
                    is_operand_code |= is_code;
                    if self.valued.contains(&option) {
                        words.next();
                    }
                } else if is_code || self.valued.contains(&option) {
                    // Node's `-pe` is two options, and not the code `e`.
                    let is_apart = attached.is_empty() || is_code && self.code.contains(&attached);
                    let value = if is_apart { words.next() } else { Some(attached) };
                    inline.extend(value.filter(|_| is_code));
                    break;
                }
            }
            if self.grammar == Grammar::OneProgram && !inline.is_empty() {
                break;
            }
        }
        Code { inline, file: None }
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
        let cases: [(&str, &[&str], Option<&str>); 15] = [
            ("bash -eu -o nounset -c CODE name data", &["CODE"], None),
            ("bash -c -euo pipefail CODE", &["CODE"], None),
            ("bash deploy.sh -c data", &[], Some("deploy.sh")),
            ("sh -e -- run.sh", &[], Some("run.sh")),
            ("timeout 5 sh -c CODE", &["CODE"], None),
            ("env A=1 python3.11 -u -W ignore job.py -c", &[], Some("job.py")),
            ("python -m pytest -c data", &["pytest"], None),
            ("python -cCODE", &["CODE"], None),
            ("perl -Mfeature=say -e ONE -ne TWO data", &["ONE", "TWO"], None),
            ("node -p CODE", &["CODE"], None),
            ("node -pe CODE", &["CODE"], None),
            ("node -r module --eval=CODE", &["CODE"], None),
            ("php -d a=1 -r CODE", &["CODE"], None),
            ("grep python notes.txt", &[], None),
            ("make -e test", &[], None),
        ];
        for (line, inline, file) in cases {
            let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
            let found = Code::find(Path::new(&words[0]), &words[1..]);
            assert_eq!(found, Code { inline: inline.to_vec(), file }, "{line}");
        }
    }
}
