//! Keeps a file's own line ends, which the formats' printers do not.

/// `original`, with the one stretch in which `changed` differs from `plain`. Those two have line feeds alone.
pub(crate) fn carry_over(original: &str, plain: &str, changed: &str) -> String {
    let changed = changed.strip_suffix('\n').filter(|_| !plain.ends_with('\n')).unwrap_or(changed);
    let start = common(plain.chars(), changed.chars());
    let tail = common(plain[start..].chars().rev(), changed[start..].chars().rev());
    let in_original = |offset: usize| {
        let returns = original.match_indices("\r\n").enumerate();
        offset + returns.take_while(|(earlier, (at, _))| at - earlier < offset).count()
    };
    let (before, after) =
        (&original[..in_original(start)], &original[in_original(plain.len() - tail)..]);
    let nearest_end = before.rfind('\n').or_else(|| original.find('\n')).unwrap_or(0);
    let line_end = if original[..nearest_end].ends_with('\r') { "\r\n" } else { "\n" };
    format!("{before}{}{after}", changed[start..changed.len() - tail].replace('\n', line_end))
}

/// In bytes.
fn common(one: impl Iterator<Item = char>, other: impl Iterator<Item = char>) -> usize {
    one.zip(other).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_byte_around_a_change_is_touched(before in "(a|中|\n|\r\n){0,8}", after in "(a|中|\n|\r\n){0,8}") {
            let [original, expected] = ["1", "文"].map(|value| format!("{before}{value}{after}"));
            let [plain, changed] = [&original, &expected].map(|text| text.replace("\r\n", "\n"));
            prop_assert_eq!(super::carry_over(&original, &plain, &changed), expected);
        }
    }
}
