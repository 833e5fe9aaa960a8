//! The macro that turns one declaration into a table's schema, row type and builder.

/// Each table gets a `Table` variant, a row struct whose fields are all optional, and a builder.
macro_rules! tables {
    ($(
        $(#[doc = $doc:literal])+
        $variant:ident $name:ident($row:ident, $columns:ident) { $($column:ident: $type:ident,)+ }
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
            pub fn new(wanted: impl Fn(Table, &str) -> bool) -> Self {
                Self { $($name: $columns::new(&wanted),)+ }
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
                fn new(wanted: &dyn Fn(Table, &str) -> bool) -> Box<Self> {
                    let wanted = |declared| {
                        wanted(Table::$variant, &$crate::table::reserved::column_name(declared))
                    };
                    Box::new(Self { $($column: Column::new(wanted(stringify!($column))),)+ })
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

            // A table that is filled by columns makes no rows.
            #[allow(dead_code)]
            #[derive(Clone, Copy, Default)]
            pub(crate) struct $row<'a> { $(pub $column: Option<<$type as ColumnType>::Value<'a>>,)+ }

            impl Row for $row<'_> {
                const TABLE: Table = Table::$variant;

                #[inline(always)]
                fn write(self, builders: &mut Builders, index: usize) {
                    $(builders.$name.$column.set(index, self.$column);)+
                }
            }
        )+
    };
}

pub(crate) use tables;
