"""Sources as tables: reading, labelling, choosing and archiving them."""
