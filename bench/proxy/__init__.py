"""The proxy beside cliffcompaction's, in front of an upstream that answers at once."""
