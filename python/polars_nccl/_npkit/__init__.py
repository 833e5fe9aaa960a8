"""Questions asked of NPKit dumps."""
