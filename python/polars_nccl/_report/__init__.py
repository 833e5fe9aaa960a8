"""One HTML file with a source's findings and charts.

`curves`, `pairs`, `machine`, `paths` and `events` each reduce tables to a `Plot`, which `drawing`
turns into a chart. `kinds` and `devices` prepare topologies for that. `findings` makes the tables,
`page` the HTML, and `write` puts it all together.
"""
