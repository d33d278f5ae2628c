//! Fields as the groups of a regex that matches the whole row.

use super::Field;
use crate::fault::Reason;
use crate::java::Regex;
use crate::text::excerpt;

#[derive(Clone, Debug)]
pub struct PatternFields(pub Regex);

impl PatternFields {
    /// A group that takes no part in the match is null.
    pub(super) fn parse<'a>(&self, row: &'a str) -> Result<Vec<Field<'a>>, Reason> {
        let groups = self.0.groups(row)?.ok_or_else(|| self.explain(row))?;
        Ok(groups
            .into_iter()
            .map(|group| group.map_or(Field::Null, |text| Field::Bare(text.into())))
            .collect())
    }

    fn explain(&self, row: &str) -> Reason {
        let character = |offset: usize| row[..offset].chars().count() + 1;
        let (place, side, rest) = match self.0.find(row, 0).filter(|found| !found.is_empty()) {
            Some(found) if found.start > 0 => (
                format!("begins to match at character {}", character(found.start)),
                "after",
                &row[..found.start],
            ),
            Some(found) => {
                (format!("stops at character {}", character(found.end)), "before", &row[found.end..])
            }
            None => return "the pattern does not match the row".into(),
        };
        let public = format!("the pattern must match the whole row, and {place}");
        let detail = format!("{public}, {side} `{}`", excerpt(rest));
        Reason::with_detail(public, detail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_that_matches_in_part_says_where() {
        let parser = PatternFields(Regex::new(r"\[(\d+)\](x)?").unwrap());
        assert_eq!(parser.parse("[7]").unwrap(), [Field::Bare("7".into()), Field::Null]);
        assert!(
            parser
                .parse("é. [7]")
                .unwrap_err()
                .in_detail()
                .ends_with("begins to match at character 4, after `é. `")
        );
        assert!(
            parser.parse("[7] ok").unwrap_err().in_detail().ends_with("stops at character 4, before ` ok`")
        );
        assert_eq!(parser.parse("7").unwrap_err().to_string(), "the pattern does not match the row");
    }
}
