"""The online learner: its options, its step sizes and its saved form."""
