"""Several campaigns that share their customers, one frequency cap, one budget and a standing holdout."""
