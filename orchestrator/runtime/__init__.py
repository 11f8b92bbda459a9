"""One attempt of one node: its input, context, journal, interrupts and timeout."""
