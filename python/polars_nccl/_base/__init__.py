"""What every part needs, and that knows nothing of tables: errors, text, files and hosts."""
