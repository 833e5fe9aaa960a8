"""One HTML file with a source's findings and charts."""
