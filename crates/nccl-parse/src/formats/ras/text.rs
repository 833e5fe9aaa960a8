//! Follows a text report from line to line.
//!
//! It tells of *sets*: so many ranks or processes that have a count, a state or an error in common.
//! Only a small set's members are named. Each of those gets a row, and the rest get one together.

use std::collections::{HashMap, HashSet};

use super::rows::{MALFORMED_RAS, Reports, collective_name, comm_id, in_state};
use super::text_grammar::{self, Predicate, Section, Statement};
use crate::format::{Claim, Output};
use crate::problem::quote;
use crate::secrets;
use crate::table::RasRow;

/// A report has no last line. It has ended when so many in a row say nothing of it.
const MOST_OTHER_LINES: usize = 100;

#[derive(Default)]
pub(super) struct TextReader(Option<Report>);

#[derive(Default)]
struct Report {
    number: i64,
    first_line: i64,
    version: Option<String>,
    /// `None` in an excerpt that has shown no section's title.
    section: Option<Section>,
    job_size: Option<i64>,
    group_sizes: HashMap<i64, i64>,
    headings: HashSet<String>,
    other_lines: usize,
    comm_id: Option<String>,
    nranks: Option<i64>,
    collective: Option<String>,
    set: Option<Set>,
}

struct Set {
    line: i64,
    predicate: Predicate,
    /// How many members no line has named so far.
    unnamed: i64,
}

impl TextReader {
    pub fn read(
        &mut self,
        text: &str,
        line: i64,
        reports: &mut Reports,
        output: &mut Output,
    ) -> Claim {
        let mut statement = text_grammar::opening(text);
        if statement.is_none() && self.0.is_some() {
            statement = text_grammar::continuation(text);
        }
        let Some(statement) = statement else { return self.pass_over(text, line, output) };
        if self.0.as_ref().is_some_and(|report| report.is_followed_by(&statement, text)) {
            self.end(output);
            if matches!(statement, Statement::Section(Section::Errors | Section::Warnings)) {
                // Any program may print these words.
                return Claim::Declined;
            }
        }
        let report = self.0.get_or_insert_with(|| Report {
            number: reports.begin(output),
            first_line: line,
            ..Report::default()
        });
        report.other_lines = 0;
        report.read(statement, text, line, output)
    }

    pub fn is_open(&self) -> bool {
        self.0.is_some()
    }

    pub fn end(&mut self, output: &mut Output) {
        let Some(mut report) = self.0.take() else { return };
        report.end_set(output);
        if report.version.is_some() && report.section != Some(Section::Warnings) {
            output.problems.add(MALFORMED_RAS, Some(report.first_line), || {
                "the RAS report ends before its last section, Warnings".to_owned()
            });
        }
        output.sink.push(RasRow {
            report: Some(report.number),
            line: Some(report.first_line),
            kind: Some("report"),
            nranks: report.job_size,
            message: report.version.as_deref(),
            ..RasRow::default()
        });
    }

    fn pass_over(&mut self, text: &str, line: i64, output: &mut Output) -> Claim {
        let Some(report) = &mut self.0 else { return Claim::Declined };
        if text_grammar::resembles_statement(text) {
            // Its members must not pass for those of the set before.
            report.end_set(output);
            not_understood(text, line, output);
            return Claim::Taken;
        }
        report.other_lines += 1;
        if report.other_lines > MOST_OTHER_LINES {
            self.end(output);
        }
        Claim::Declined
    }
}

impl Report {
    /// Whether the statement cannot be this report's, since its like has been here.
    fn is_followed_by(&self, statement: &Statement, text: &str) -> bool {
        match statement {
            Statement::Version(_) => true,
            Statement::Section(section) => self.section >= Some(*section),
            Statement::Heading { .. } => self.headings.contains(text),
            _ => false,
        }
    }

    fn read(&mut self, statement: Statement, text: &str, line: i64, output: &mut Output) -> Claim {
        match statement {
            Statement::Version(version) => {
                self.section = Some(Section::Version);
                self.version = Some(version.to_owned());
            }
            Statement::Section(section) => {
                self.end_set(output);
                self.section = Some(section);
            }
            Statement::JobSize(gpus) if self.section == Some(Section::Summary) => {
                self.job_size = Some(gpus);
            }
            Statement::Group { number, nranks } if self.section == Some(Section::Communicators) => {
                self.group_sizes.insert(number, nranks);
            }
            Statement::JobSize(_) | Statement::Group { .. } => return Claim::Declined,
            Statement::Heading { group, hash } => {
                self.end_set(output);
                self.headings.insert(text.to_owned());
                self.comm_id = comm_id(hash);
                self.nranks = self.group_sizes.get(&group).copied();
            }
            Statement::CountsOf(kind) => {
                self.end_set(output);
                self.collective = kind.map(|kind| collective_name(kind).to_owned());
            }
            Statement::Processes { size, state } => {
                self.end_set(output);
                self.comm_id = None;
                self.nranks = None;
                let predicate = Predicate::State(state.to_owned());
                self.set = Some(Set { line, predicate, unnamed: size });
            }
            Statement::Ranks { size, predicate } => {
                self.end_set(output);
                self.set = Some(Set { line, predicate, unnamed: size });
            }
            Statement::Rank { rank, predicate: Some(predicate), process } => {
                self.end_set(output);
                self.write(&predicate, process.onto(member(Some(rank), line)), output);
            }
            Statement::Rank { rank, predicate: None, process } => {
                self.name_member(process.onto(member(Some(rank), line)), text, output);
            }
            Statement::Process(process) => {
                self.name_member(process.onto(member(None, line)), text, output);
            }
            Statement::RankList(ranks) => {
                for rank in ranks {
                    self.name_member(member(Some(rank), line), text, output);
                }
            }
        }
        Claim::Taken
    }

    fn name_member(&mut self, member: RasRow, text: &str, output: &mut Output) {
        let Some(set) = self.set.as_mut().filter(|set| set.unnamed > 0) else {
            not_understood(text, member.line.unwrap_or(self.first_line), output);
            return;
        };
        set.unnamed -= 1;
        let predicate = set.predicate.clone();
        self.write(&predicate, member, output);
    }

    fn end_set(&mut self, output: &mut Output) {
        let Some(set) = self.set.take().filter(|set| set.unnamed > 0) else { return };
        let rest = RasRow { line: Some(set.line), ranks: Some(set.unnamed), ..RasRow::default() };
        self.write(&set.predicate, rest, output);
    }

    fn write(&self, predicate: &Predicate, subject: RasRow, output: &mut Output) {
        let subject = RasRow {
            report: Some(self.number),
            comm_id: self.comm_id.as_deref(),
            nranks: self.nranks,
            ..subject
        };
        match predicate {
            Predicate::State(state) => output.sink.push(in_state(state, subject)),
            Predicate::Count(count) => output.sink.push(RasRow {
                kind: Some("count"),
                collective: self.collective.as_deref(),
                count: Some(*count),
                ..subject
            }),
            Predicate::Error(error) => output.sink.push(RasRow {
                kind: Some("error"),
                message: Some(&secrets::mask(error)),
                ..subject
            }),
        }
    }
}

fn member<'a>(rank: Option<i64>, line: i64) -> RasRow<'a> {
    RasRow { line: Some(line), rank, ranks: Some(1), ..RasRow::default() }
}

fn not_understood(text: &str, line: i64, output: &mut Output) {
    output.problems.add(MALFORMED_RAS, Some(line), || {
        format!("expected a line of a RAS report, found {}", quote(text))
    });
}
