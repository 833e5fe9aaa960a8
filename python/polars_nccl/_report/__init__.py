"""One HTML file with a source's findings and charts.

`curves`, `pairs`, `paths` and `events` each reduce tables to a `Plot`, which `drawing` turns into a
chart. `findings` makes the tables, `page` the HTML, and `write` puts it all together.
"""
