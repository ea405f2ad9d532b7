/* Written after the generator was finished, and never used to tune it. */
