"""From the files that a campaign names to typed tables."""
