//! The macro that turns one declaration into a table's schema, row type and builder.
//!
//! A declaration reads `Variant name(Columns, Row) [Property, …] { column: Type, … }`. It gives a
//! variant of `Table`, a struct of column builders, and a row struct whose fields are all optional.
//! A table that is only filled a column at a time leaves the row out, and most have no property.

/// What sets a table apart from the others.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Property {
    /// Its rows are measurements, so a file that gave one is more than a record of a failure.
    Measurements,
    /// Its rows are small, so a batch holds more of them.
    Narrow,
}

macro_rules! tables {
    ($(
        $(#[doc = $doc:literal])+
        $variant:ident $name:ident($columns:ident $(, $row:ident)?) $([$($property:ident),+])? {
            $($column:ident: $type:ident,)+
        }
    )+) => {
        /// A table of results. `docs/tables.md` in the repository describes every column.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Table { $($(#[doc = $doc])+ $variant,)+ }

        impl Table {
            /// Every table.
            pub const ALL: &[Table] = &[$(Table::$variant,)+];

            /// The table's name in Python, SQL and archives.
            pub fn name(self) -> &'static str {
                match self { $(Table::$variant => stringify!($name),)+ }
            }

            pub(crate) fn has(self, property: Property) -> bool {
                let properties: &[Property] = match self {
                    $(Table::$variant => &[$($(Property::$property),+)?],)+
                };
                properties.contains(&property)
            }

            /// The table's own columns, without those that say where a row came from.
            pub(crate) fn fields(self) -> Vec<Field> {
                let field = |declared, data_type| {
                    Field::new($crate::table::reserved::column_name(declared), data_type, true)
                };
                match self {$(
                    Table::$variant => vec![$(field(stringify!($column), $type::data_type()),)+],
                )+}
            }
        }

        // A table's columns are made, finished and dropped in functions of their own. In one function,
        // the hundreds of loops of all tables overflow the optimiser's stack.
        pub(crate) struct Builders { $($name: Box<$columns>,)+ }

        impl Builders {
            /// `wants_column` is asked only about the tables that are wanted.
            pub fn new(
                wants: impl Fn(Table) -> bool,
                wants_column: impl Fn(Table, &str) -> bool,
            ) -> Self {
                Self { $($name: $columns::new(wants(Table::$variant), &wants_column),)+ }
            }

            /// The wanted columns, in schema order. The builders start again empty.
            pub fn finish(&mut self, table: Table, rows: usize) -> Vec<ArrayRef> {
                match table { $(Table::$variant => self.$name.finish(rows),)+ }
            }
        }

        $(
            pub(crate) struct $columns { $(pub $column: Column<$type>,)+ }

            impl $columns {
                #[inline(never)]
                fn new(is_wanted: bool, wants_column: &dyn Fn(Table, &str) -> bool) -> Box<Self> {
                    let wanted = |declared: &str| {
                        let name = || $crate::table::reserved::column_name(declared);
                        is_wanted && wants_column(Table::$variant, &name())
                    };
                    Box::new(Self { $($column: Column::new(stringify!($column), &wanted),)+ })
                }

                #[inline(never)]
                fn finish(&mut self, rows: usize) -> Vec<ArrayRef> {
                    [$(self.$column.finish(rows),)+].into_iter().flatten().collect()
                }
            }

            impl Columns for $columns {
                const TABLE: Table = Table::$variant;

                fn of(builders: &mut Builders) -> &mut Self {
                    &mut builders.$name
                }
            }

            $crate::table::declare::row_type! {
                [$($row)?] $variant $name { $($column: $type,)+ }
            }
        )+
    };
}

/// The row struct of one table, if its declaration names one.
macro_rules! row_type {
    ([] $($declaration:tt)+) => {};
    ([$row:ident] $variant:ident $name:ident { $($column:ident: $type:ident,)+ }) => {
        #[derive(Clone, Copy, Default)]
        pub(crate) struct $row<'a> { $(pub $column: Option<<$type as ColumnType>::Value<'a>>,)+ }

        impl Row for $row<'_> {
            const TABLE: Table = Table::$variant;

            #[inline(always)]
            fn write(self, builders: &mut Builders, index: usize) {
                $(builders.$name.$column.set(index, self.$column);)+
            }
        }
    };
}

pub(crate) use {row_type, tables};

#[cfg(test)]
mod tests {
    /// The tables of an imagined later release.
    #[allow(dead_code)]
    mod later {
        use arrow::array::ArrayRef;
        use arrow::datatypes::Field;

        use crate::table::column::{Column, ColumnType, Int};
        use crate::table::declare::Property;

        pub(crate) trait Row {
            const TABLE: Table;
            fn write(self, builders: &mut Builders, index: usize);
        }

        pub(crate) trait Columns {
            const TABLE: Table;
            fn of(builders: &mut Builders) -> &mut Self;
        }

        tables! {
            /// A table with a reserved name and two others.
            Steps steps(StepColumns, StepRow) {
                rank: Int,
                group: Int,
                step: Int,
            }
        }
    }

    #[test]
    fn a_later_column_is_marked_by_its_declaration() {
        let fields = later::Table::Steps.fields();
        let names: Vec<&str> = fields.iter().map(|field| field.name().as_str()).collect();
        assert_eq!(names, ["rank", "group$", "step$"]);
    }

    #[test]
    fn asking_for_a_label_does_not_build_the_later_column_of_its_name() {
        let built = |wanted: &str| {
            let mut builders = later::Builders::new(|_| true, |_, column| column == wanted);
            builders.finish(later::Table::Steps, 1).len()
        };
        assert_eq!((built("group"), built("group$")), (0, 1));
    }
}
