"""TRFs under a prior that is learned from the data."""
