//! Field masks.

use prost_types::FieldMask;
use tonic::Status;

use super::error::invalid;

/// Of `fields`, each a path, whether the request sets it and its value, takes those that the mask covers. Without
/// a mask, takes those that are set.
pub fn select<T, const N: usize>(
    mask: Option<&FieldMask>,
    fields: [(&str, bool, T); N],
) -> Result<Vec<T>, Status> {
    let paths = mask.map_or(&[][..], |mask| &mask.paths);
    let covers = |path: &str, field: &str| {
        path == "*" || field.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let known = fields.each_ref().map(|&(field, ..)| field);
    if let Some(path) = paths.iter().find(|path| !known.iter().any(|field| covers(path, field))) {
        return Err(invalid(
            "update_mask",
            format_args!("{path:?} cannot be updated; use {}", known.join(", ")),
        ));
    }
    let chosen = fields.into_iter().filter(|&(field, is_set, _)| match paths {
        [] => is_set,
        _ => paths.iter().any(|path| covers(path, field)),
    });
    let values: Vec<_> = chosen.map(|(.., value)| value).collect();
    if values.is_empty() {
        return Err(invalid(
            "update_mask",
            "the request changes nothing; set a field, or name it in update_mask",
        ));
    }
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(paths: &[&str]) -> Option<Vec<u8>> {
        let mask = FieldMask { paths: paths.iter().map(|&path| path.to_owned()).collect() };
        select(Some(&mask), [("name", true, 1), ("qos.mtu", false, 2), ("qos.rate", true, 3)]).ok()
    }

    #[test]
    fn a_mask_names_fields_or_their_parent_and_without_one_what_is_set_counts() {
        assert_eq!(chosen(&[]), Some(vec![1, 3]));
        assert_eq!(chosen(&["qos.mtu"]), Some(vec![2]));
        assert_eq!(chosen(&["qos"]), Some(vec![2, 3]));
        assert_eq!(chosen(&["*"]), Some(vec![1, 2, 3]));
        assert_eq!(chosen(&["name", "qo"]), None);
    }
}
