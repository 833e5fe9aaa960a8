//! Which labels each line of a file has, and what becomes of them when its rows are replaced.
//!
//! A log that is ingested as it grows has several *stretches*: lines that came with one ingest,
//! and keep its labels.

use std::collections::BTreeMap;

use super::verdict::Kinship;

/// The labels that are not null, by name.
pub(super) type LabelSet = BTreeMap<String, String>;

pub(super) fn label_set(names: &[String], values: &[Option<String>]) -> LabelSet {
    let pairs = names.iter().zip(values);
    pairs.filter_map(|(name, value)| Some((name.clone(), value.clone()?))).collect()
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Stretch {
    pub first_line: i64,
    pub labels: LabelSet,
}

/// The labels of one file's rows.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Labelling {
    /// In the order of their lines.
    pub stretches: Vec<Stretch>,
    /// Those of the latest ingest. Rows without a line have them, such as the one in `files`.
    pub latest: LabelSet,
}

/// An archived file's labels, and how far they reach.
#[derive(Debug, Default)]
pub(super) struct History {
    pub labelling: Labelling,
    /// The last line that gave a row.
    pub last_line: i64,
    /// It is a dump or XML, which is one run however it grows.
    pub is_one_run: bool,
}

impl History {
    /// The labels of the file that takes this one's place, and that came with the labels `given`.
    pub fn carried_over(&self, kinship: Kinship, given: &LabelSet) -> Labelling {
        let mut labelling = self.labelling.clone();
        if self.is_one_run || kinship == Kinship::SameContent {
            return labelling;
        }
        // What follows in a file of another name may come from anywhere, as after `cat`.
        if kinship == Kinship::GrownElsewhere {
            labelling.latest.clear();
        }
        labelling.latest.extend(given.clone());
        let labels = labelling.latest.clone();
        labelling.stretches.push(Stretch { first_line: self.last_line + 1, labels });
        labelling
    }
}

impl Labelling {
    pub fn at(&self, line: Option<i64>) -> &LabelSet {
        let Some(line) = line else { return &self.latest };
        let begun = self.stretches.partition_point(|stretch| stretch.first_line <= line);
        self.stretches.get(begun.saturating_sub(1)).map_or(&self.latest, |stretch| &stretch.labels)
    }

    /// Gives every row these labels. Its others stay.
    pub fn retag(&mut self, given: &LabelSet) {
        self.latest.extend(given.clone());
        for stretch in &mut self.stretches {
            stretch.labels.extend(given.clone());
        }
    }

    pub fn sets(&self) -> impl Iterator<Item = &LabelSet> {
        self.stretches.iter().map(|stretch| &stretch.labels).chain([&self.latest])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(text: &str) -> LabelSet {
        let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    fn ten_lines(labels: &str) -> History {
        let stretches = vec![Stretch { first_line: 3, labels: set(labels) }];
        let labelling = Labelling { stretches, latest: set(labels) };
        History { labelling, last_line: 10, is_one_run: false }
    }

    #[test]
    fn only_new_lines_take_new_labels() {
        let history = ten_lines("night=1 rack=a");
        for (kinship, rest) in [
            (Kinship::GrownInPlace, "night=2 rack=a job=7"),
            (Kinship::GrownElsewhere, "night=2 job=7"),
            (Kinship::SameContent, "night=1 rack=a"),
        ] {
            let found = history.carried_over(kinship, &set("night=2 job=7"));
            assert_eq!([found.at(Some(1)), found.at(Some(10))], [&set("night=1 rack=a"); 2]);
            assert_eq!([found.at(Some(11)), found.at(None)], [&set(rest); 2]);
        }
    }

    #[test]
    fn retagging_changes_only_the_labels_given() {
        let history = ten_lines("night=1 rack=a");
        let mut found = history.carried_over(Kinship::GrownInPlace, &set("night=2"));
        found.retag(&set("rack=b"));
        assert_eq!(found.at(Some(10)), &set("night=1 rack=b"));
        assert_eq!(found.at(Some(11)), &set("night=2 rack=b"));
    }
}
