"""From label files to utterances: finding them, telling their tiers apart, and cutting turns."""
