"""Great Expectations suites for the data, the randomisation and the list."""
