"""What the default learner adds to its sparse terms. Each is fitted to what those before it leave unexplained."""
