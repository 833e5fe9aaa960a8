"""The rules, by subject. They read typed records, and neither match text nor query tables."""
