/* Written after the tuning was over, and never used for it. */
