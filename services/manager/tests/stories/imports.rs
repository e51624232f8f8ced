//! The folders of the manager import each other in one direction only.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// What each folder may import, beside `values`.
const RULES: &[(&str, &[&str])] = &[
    ("values", &[]),
    ("hub", &[]),
    ("model", &[]),
    ("plan", &["model"]),
    ("wire", &["hub", "model"]),
    ("election", &[]),
    ("administration", &["hub"]),
    ("monitor", &["hub"]),
    ("history", &["hub"]),
    ("sweeper", &["hub", "model", "plan", "wire", "election", "administration"]),
    ("cluster", &["hub", "election", "wire"]),
    ("worker", &["hub", "election", "administration", "monitor", "history", "sweeper", "cluster"]),
];

/// These decide, and neither wait nor send.
const PURE: [&str; 2] = ["model", "plan"];

/// The first name of each path that leaves the folder. `depth` is the number of `super`s that lead out of it.
fn imports(source: &str, depth: usize) -> BTreeSet<&str> {
    let outward = "super::".repeat(depth);
    let paths = source.split("crate::").skip(1).chain(source.split(outward.as_str()).skip(1));
    paths.map(|path| path.split(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap()).collect()
}

fn visit(folder: &Path, depth: usize, check: &mut impl FnMut(&Path, &str, usize)) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            visit(&path, depth + 1, check);
        } else {
            check(&path, &fs::read_to_string(&path).unwrap(), depth + usize::from(!path.ends_with("mod.rs")));
        }
    }
}

#[test]
fn each_folder_imports_only_what_its_rule_allows() {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for entry in fs::read_dir(&sources).unwrap().map(Result::unwrap).filter(|it| it.file_name() != "lib.rs") {
        let folder = entry.file_name().into_string().unwrap();
        let (_, allowed) = RULES.iter().find(|(name, _)| *name == folder).expect("a rule for every folder");
        visit(&entry.path(), 1, &mut |path, source, depth| {
            for name in imports(source, depth) {
                let is_allowed = name == "values" || name == folder || allowed.contains(&name);
                assert!(is_allowed, "{} imports `{name}`", path.display());
            }
            assert!(!PURE.contains(&&*folder) || !source.contains("async "), "{} waits", path.display());
        });
    }
}

#[test]
fn the_rules_have_no_circle() {
    for (index, (folder, allowed)) in RULES.iter().enumerate() {
        assert!(allowed.iter().all(|name| RULES[..index].iter().any(|(it, _)| it == name)), "{folder}");
    }
}

#[test]
fn every_way_out_of_a_folder_is_seen() {
    let source = "use crate::hub::Hub; use super::own; use super::super::wire; use crate::{plan, model};";
    assert_eq!(imports(source, 2), ["", "hub", "wire"].into());
}
