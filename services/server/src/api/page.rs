//! Pagination. A token is the last key of a page, so it stays good while the fabric changes and across a failover.

use tonic::Status;

use super::error::invalid;

const DEFAULT_SIZE: usize = 1000;
const LARGEST_SIZE: usize = 5000;
/// A page ends once it holds this much, which keeps it within the 4 MiB that clients take by default.
const BYTE_BUDGET: usize = 1 << 20;

pub struct Page {
    size: usize,
    after: Option<u128>,
}

impl Page {
    pub fn new(size: i32, token: &str) -> Result<Self, Status> {
        let size = match usize::try_from(size).map_err(|_| invalid("page_size", "page_size is negative"))? {
            0 => DEFAULT_SIZE,
            size => size.min(LARGEST_SIZE),
        };
        let wrong = |_| invalid("page_token", "page_token is not one that Weft gave; start again without it");
        let after =
            (!token.is_empty()).then(|| u128::from_str_radix(token, 16).map_err(wrong)).transpose()?;
        Ok(Self { size, after })
    }

    /// Takes a page of `items`, which come in order of key. Returns it with the next page's token.
    pub fn fill<T, M: prost::Message>(
        &self,
        items: impl IntoIterator<Item = (u128, T)>,
        mut show: impl FnMut(T) -> M,
    ) -> (Vec<M>, String) {
        let (mut page, mut bytes, mut last) = (Vec::new(), 0, 0);
        for (key, item) in items.into_iter().skip_while(|&(key, _)| Some(key) <= self.after) {
            if page.len() == self.size || bytes >= BYTE_BUDGET {
                return (page, format!("{last:x}"));
            }
            let message = show(item);
            (bytes, last) = (bytes + message.encoded_len(), key);
            page.push(message);
        }
        (page, String::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_resumes_after_its_last_key_though_that_item_has_gone() {
        let list = |keys: &[u32], token: &str| {
            Page::new(2, token).unwrap().fill(keys.iter().map(|&key| (key.into(), key)), |key| key)
        };
        let (first, token) = list(&[0, 20, 30, 40], "");
        assert_eq!(first, [0, 20]);
        assert_eq!(list(&[0, 30, 40], &token), (vec![30, 40], String::new()));
    }

    #[test]
    fn large_items_end_a_page_early() {
        let (page, token) =
            Page::new(0, "").unwrap().fill((0..9).map(|key| (key, ())), |()| vec![0_u8; 600_000]);
        assert_eq!((page.len(), token.as_str()), (2, "1"));
    }

    #[test]
    fn a_negative_size_and_a_foreign_token_are_refused() {
        assert!(Page::new(-1, "").is_err());
        assert!(Page::new(0, "next").is_err());
    }
}
