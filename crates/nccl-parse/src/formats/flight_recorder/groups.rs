//! A dump's process groups, put together from its three accounts of them.
//!
//! `pg_config` has the members by a group's name, which all members share. `pg_status` has the
//! counters by its *id*, which is the process's own number for it. Only entries give both.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::key::Key;
use super::tree::{Tree, Value};

const DEFAULT_GROUP: &str = "default_pg";

#[derive(Clone, Default)]
pub(super) struct Group<'t> {
    id: Option<i64>,
    pub name: Option<Cow<'t, str>>,
    pub description: Option<&'t str>,
    pub members: Option<Rc<Members>>,
    pub last_enqueued: Option<i64>,
    pub last_started: Option<i64>,
    pub last_completed: Option<i64>,
}

impl Group<'_> {
    /// Groups made by splitting can share a name, but not a member.
    pub fn comm_id(&self) -> Option<String> {
        let name = self.name.as_deref()?;
        Some(match &self.members {
            Some(members) => format!("{name}/{}", members.first),
            None => name.to_owned(),
        })
    }
}

pub(super) struct Members {
    first: i64,
    pub count: i64,
    /// The writer's place among them.
    pub own_rank: Option<i64>,
    /// As the `members` column has them.
    pub runs: String,
}

impl Members {
    /// From a list, or from the text of one.
    fn read(tree: &Tree, value: Value, global_rank: Option<i64>) -> Option<Rc<Self>> {
        let ranks: Option<Vec<i64>> = match tree.text(value) {
            Some(text) => {
                let ranks: Vec<u32> = serde_json::from_str(text).ok()?;
                Some(ranks.into_iter().map(i64::from).collect())
            }
            None => {
                let rank = |&item| Some(u32::try_from(tree.integer(item)?).ok()?.into());
                tree.items(value).iter().map(rank).collect()
            }
        };
        let ranks = ranks?;
        let own_place = ranks.iter().position(|&rank| Some(rank) == global_rank);
        Some(Rc::new(Self {
            first: *ranks.first()?,
            count: ranks.len() as i64,
            own_rank: own_place.map(|place| place as i64),
            runs: spell_runs(&ranks),
        }))
    }
}

/// Text like `0-7,9,16-28:4`. As lists, the members would grow with the square of a job's size.
fn spell_runs(mut ranks: &[i64]) -> String {
    let mut runs = Vec::new();
    while let Some(&first) = ranks.first() {
        let step = ranks.get(1).map_or(0, |second| second - first);
        let steps =
            ranks.windows(2).take_while(|pair| step > 0 && pair[1] - pair[0] == step).count();
        let (run, length) = match (step, steps) {
            (1, 1..) => (format!("{first}-{}", ranks[steps]), steps + 1),
            (_, 2..) => (format!("{first}-{}:{step}", ranks[steps]), steps + 1),
            _ => (first.to_string(), 1),
        };
        runs.push(run);
        ranks = &ranks[length..];
    }
    runs.join(",")
}

pub(super) struct Groups<'t> {
    pub global_rank: Option<i64>,
    groups: Vec<Group<'t>>,
    /// The numbers of the groups in `pg_config`.
    configured: BTreeMap<Cow<'t, str>, usize>,
    /// The numbers of the groups that entries have named, by id and name.
    met: BTreeMap<(Option<i64>, Option<&'t str>), usize>,
}

impl<'t> Groups<'t> {
    pub fn new(tree: &'t Tree, config: Value, global_rank: Option<i64>) -> Self {
        let mut groups = Vec::new();
        let mut configured = BTreeMap::new();
        for &[key, value] in tree.pairs(config) {
            let fields = tree.fields(value);
            // PyTorch 2.3 has only a list of ranks for each id.
            let ranks = if let Value::List(_) = value { value } else { fields[Key::Ranks] };
            let name = tree.text(key).map(Cow::Borrowed);
            let Some(name) = name.or_else(|| tree.integer(key).map(name_from_id)) else { continue };
            configured.insert(name.clone(), groups.len());
            groups.push(Group {
                name: Some(name),
                description: tree.text(fields[Key::Desc]),
                members: Members::read(tree, ranks, global_rank),
                ..Group::default()
            });
        }
        Self { global_rank, groups, configured, met: BTreeMap::new() }
    }

    pub fn all(&self) -> &[Group<'t>] {
        &self.groups
    }

    /// Whether there are lists of members, and the writer is on none.
    pub fn exclude_writer(&self) -> bool {
        let mut lists = self.groups.iter().filter_map(|group| group.members.as_deref()).peekable();
        lists.peek().is_some() && lists.all(|members| members.own_rank.is_none())
    }

    /// The number of the group that an entry names, with its `pg_id` and `process_group`.
    #[inline]
    pub fn number_of(&mut self, tree: &'t Tree, id: Option<i64>, process_group: Value) -> usize {
        let (name, description) = match *tree.items(process_group) {
            [name, description] => (tree.text(name), description),
            _ => (tree.text(process_group), Value::Null),
        };
        if let Some(&number) = self.met.get(&(id, name)) {
            return number;
        }
        let number = self.meet(id, name);
        let group = &mut self.groups[number];
        group.description = group.description.or(tree.text(description));
        self.met.insert((id, name), number);
        number
    }

    #[cold]
    fn meet(&mut self, id: Option<i64>, name: Option<&'t str>) -> usize {
        let name = name.map(Cow::Borrowed).or_else(|| id.map(name_from_id));
        let configured = name.as_deref().and_then(|name| self.configured.get(name)).copied();
        let group = match configured {
            Some(number) if self.groups[number].id.is_none() => {
                self.groups[number].id = id;
                return number;
            }
            // A group that is made again keeps its name. Gloo's nameless ones have nothing in common.
            Some(number) if name.as_deref() != Some("") => self.groups[number].clone(),
            _ => Group { name, ..Group::default() },
        };
        self.groups.push(Group { id, ..group });
        self.groups.len() - 1
    }

    /// Gives the groups their counters. All entries must have been met.
    pub fn add_statuses(&mut self, tree: &Tree, statuses: Value) {
        let statuses = tree.pairs(statuses).iter();
        let statuses: BTreeMap<i64, Value> =
            statuses.filter_map(|&[id, status]| Some((tree.integer(id)?, status))).collect();
        self.place_quiet_ids(&statuses);
        for group in &mut self.groups {
            let Some(&status) = group.id.and_then(|id| statuses.get(&id)) else { continue };
            let fields = tree.fields(status);
            group.last_enqueued = tree.integer(fields[Key::LastEnqueuedCollective]);
            group.last_started = tree.integer(fields[Key::LastStartedCollective]);
            group.last_completed = tree.integer(fields[Key::LastCompletedCollective]);
        }
    }

    /// A wrapped buffer can hold no entry of a group. Its id goes to a name only where no other fits.
    fn place_quiet_ids(&mut self, statuses: &BTreeMap<i64, Value>) {
        let mut quiet_ids = statuses.clone();
        for id in self.groups.iter().filter_map(|group| group.id) {
            quiet_ids.remove(&id);
        }
        let mut unplaced: Vec<&mut Group> =
            self.groups.iter_mut().filter(|group| group.id.is_none()).collect();
        // The default group is the first that a process makes.
        let default = unplaced.iter().position(|group| group.description == Some(DEFAULT_GROUP));
        if let Some(position) = default
            && quiet_ids.remove(&0).is_some()
        {
            unplaced.remove(position).id = Some(0);
        }
        if let [group] = &mut unplaced[..]
            && quiet_ids.len() == 1
        {
            group.id = quiet_ids.pop_first().map(|(id, _)| id);
        }
        let nameless = quiet_ids.into_keys().map(|id| Group { id: Some(id), ..Group::default() });
        self.groups.extend(nameless);
    }
}

/// Before PyTorch 2.4 a dump has no names, and the id stands in.
fn name_from_id<'t>(id: i64) -> Cow<'t, str> {
    Cow::Owned(id.to_string())
}
