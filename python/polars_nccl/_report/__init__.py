"""One HTML file with a source's answer, findings and charts.

`analyses` holds what was found, `answer` puts it into sentences, and `findings` into tables, in
which `likeness` says what shares a row. `curves`, `scaling`, `variants`, `steps`, `pairs`,
`last_calls`, `machine`, `paths` and `events` each reduce tables to a `Plot`, which `drawing` or
`comparisons` turns into a chart. `kinds` and `devices` prepare topologies for that. `sections`
chooses the charts, `page` makes the HTML, and `write` puts it all together.
"""
