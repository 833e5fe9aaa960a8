"""When ranks entered and left their calls: clocks, stragglers and traces."""
