//! Slurm's lists of hosts.

use std::collections::BTreeMap;

use itertools::Itertools;

/// More names than a subnet has LIDs.
const MOST_NAMES: usize = 1 << 16;
const LONGEST_NAME: usize = 253;

/// Slurm's short form of a list of hosts, such as `gpu[01-04,07],login`.
pub fn hostlist<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut groups = BTreeMap::<&str, Vec<&str>>::new();
    for name in names {
        let prefix = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        match &name[prefix.len()..] {
            digits if (1..=9).contains(&digits.len()) => groups.entry(prefix).or_default().push(digits),
            _ => groups.entry(name).or_default().push(""),
        }
    }
    let mut parts = Vec::new();
    for (prefix, mut numbers) in groups {
        numbers.sort_by_key(|digits| (digits.len(), *digits));
        numbers.dedup();
        parts.extend(numbers.extract_if(.., |digits| digits.is_empty()).map(|_| prefix.to_owned()));
        let follows = |one: &&str, next: &&str| {
            one.parse::<u32>().is_ok_and(|number| format!("{:01$}", number + 1, one.len()) == *next)
        };
        let mut ranges =
            numbers.chunk_by(follows).map(|run| [run[0], run[run.len() - 1]].into_iter().dedup().join("-"));
        match numbers[..] {
            [] => {}
            [only] => parts.push(format!("{prefix}{only}")),
            _ => parts.push(format!("{prefix}[{}]", ranges.join(","))),
        }
    }
    parts.join(",")
}

/// The names in such a list. A name may have several ranges, as in `rack[1-2]-gpu[01-04]`.
pub fn expand(list: &str) -> Result<Vec<String>, String> {
    let mut is_in_brackets = false;
    let is_separator = |letter: char| {
        is_in_brackets = letter == '[' || is_in_brackets && letter != ']';
        !is_in_brackets && (letter == ',' || letter.is_whitespace())
    };
    let mut names = Vec::new();
    for item in list.split(is_separator).filter(|item| !item.is_empty()) {
        let malformed = || format!("{item:.100?} is no list of hosts; write it like gpu[01-04,07],login1");
        let (mut heads, mut rest) = (vec![String::new()], item);
        while !rest.is_empty() {
            let (text, tail) = rest.split_once('[').unwrap_or((rest, ""));
            let (numbers, tail) = match tail.split_once(']') {
                Some((ranges, tail)) => {
                    (numbers(ranges, MOST_NAMES / heads.len()).ok_or_else(malformed)?, tail)
                }
                None if text.len() == rest.len() => (vec![String::new()], ""),
                None => return Err(malformed()),
            };
            if text.contains(']') || heads[0].len() + text.len() > LONGEST_NAME {
                return Err(malformed());
            } else if names.len() + heads.len() * numbers.len() > MOST_NAMES {
                return Err(format!("the list has over {MOST_NAMES} hosts"));
            }
            heads = heads
                .iter()
                .cartesian_product(&numbers)
                .map(|(head, number)| format!("{head}{text}{number}"))
                .collect();
            rest = tail;
        }
        names.extend(heads);
    }
    Ok(names)
}

/// It stops once it has more than `most`.
fn numbers(ranges: &str, most: usize) -> Option<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',').map(str::trim) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, run) = (first.len(), first.parse::<u32>().ok()?..=last.parse().ok()?);
        (!run.is_empty() && width <= 10).then_some(())?;
        numbers.extend(run.map(|number| format!("{number:0width$}")).take(most + 1 - numbers.len()));
    }
    Some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hostlist_keeps_each_names_digits() {
        let names = "gpu02 gpu01 gpu03 gpu07 gpu09 gpu10 login n9 n10 n n1 db1 gpu01 x099 x100";
        assert_eq!(hostlist(names.split(' ')), "db1,gpu[01-03,07,09-10],login,n,n[1,9-10],x[099-100]");
    }

    #[test]
    fn ranges_expand_with_their_zeros_and_a_bad_or_huge_list_is_refused() {
        let names = expand("gpu[08-10,1],login r[1-2]n[5]x,").unwrap();
        assert_eq!(names, ["gpu08", "gpu09", "gpu10", "gpu1", "login", "r1n5x", "r2n5x"]);
        for wrong in ["gpu[1", "gpu1]", "gpu[]", "gpu[2-1]", "gpu[a]", "gpu[[1]]", "gpu["] {
            assert!(expand(wrong).unwrap_err().contains("is no list"), "{wrong}");
        }
        for huge in ["n[0-4000000000]", "n[1-300]m[1-300]"] {
            assert!(expand(huge).unwrap_err().contains("over"), "{huge}");
        }
    }
}
